"""The routes that say what this service offers."""

from importlib.metadata import version

from planfold.api.routing import Owner, Served, versioned_router
from planfold_graphs.contract.reports import AgentInfo, ServiceInfo, StrategyInfo, ToolInfo
from planfold_graphs.strategies import STRATEGIES

router = versioned_router("catalog")


@router.get("/tools")
async def list_tools(service: Served, with_files: bool = False) -> list[ToolInfo]:
    """The tools that a run may use, or one that has `files`."""
    engine = service.engine
    tools = {**engine.tools, **engine.tools_for_uploads} if with_files else engine.tools
    return [ToolInfo.of(tool) for tool in tools.values()]


@router.get("/strategies")
async def list_strategies() -> list[StrategyInfo]:
    """The ways to plan, with the options of each."""
    return [strategy.info() for strategy in STRATEGIES.values()]


@router.get("/agents")
async def list_agents(service: Served) -> list[AgentInfo]:
    """The named agents, for a request's `agent`."""
    return [agent.info(name) for name, agent in service.engine.agents.items()]


@router.get("/info")
async def describe_service(service: Served, owner: Owner) -> ServiceInfo:
    """The service's version, models and ceilings, and who you are to it."""
    return ServiceInfo(
        version=version("planfold"),
        owner=owner,
        models={role: model.name for role, model in service.engine.models.items()},
        ceilings=service.engine.ceilings,
        max_upload_bytes=service.engine.max_upload_bytes,
    )
