from planfold import Agent


def test_a_run_is_kept(db_url):
    plan = {"steps": [{"id": "a", "tool": "calculate", "args": {"expression": "6 * 7"}}]}
    with Agent(db=db_url) as agent:
        run = agent.run(plan=plan)
    with Agent(db=db_url) as agent:
        assert agent.resume(run.id).answer == 42
