"""The embedded model, run in this process by mistral.rs."""

import asyncio
import importlib.util
import json
import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from planfold.models.adaptive import AdaptiveModel
from planfold.models.failures import overflow
from planfold.models.options import ModelOptions
from planfold.models.prices import Pricing
from planfold.models.transport import Rejected, WireReply, WireRequest
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import ConfigError, ModelError
from planfold_graphs.llm.model import Message, OnText

if TYPE_CHECKING:
    from mistralrs import ChatCompletionRequest, Runner

DEFAULT_WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# A small model can repeat itself until the window is full, at a few tokens a second.
_MAX_OUTPUT_TOKENS = 1024
# Repositories also hold the same weights in other formats, many times their size.
_FILES = ["*.safetensors", "*.json", "*.jinja", "*.model", "merges.txt"]
# Left to itself a model spends half of its tokens on indentation.
_GRAMMAR_OPTIONS = {"x-guidance": {"whitespace_flexible": False, "lenient": True}}

_runners: dict[str, "Runner"] = {}
_loading = threading.Lock()


class LocalModel(AdaptiveModel):
    def __init__(self, name: str, options: ModelOptions) -> None:
        if not all(map(importlib.util.find_spec, ["mistralrs", "huggingface_hub"])):
            raise ConfigError(
                'The embedded model is not installed. In a clone: pip install ".[local]"'
            )
        self._embedded = _Embedded(name, name.partition(":")[2].strip() or DEFAULT_WEIGHTS)
        super().__init__(
            name,
            self._embedded,
            Pricing(name, (0, 0), url="local", client="mistral.rs"),
            temperature=options.temperature or 0,
            max_tokens=min(options.max_reply_tokens or _MAX_OUTPUT_TOKENS, _MAX_OUTPUT_TOKENS),
            # A grammar costs no tokens here, and a model this small needs all of it.
            lacking=["outline", "tools", "json_object", "stream_options", "max_completion_tokens"],
        )

    def load(self) -> None:
        """Download the weights if need be and load them, once in a process.

        Loading holds the interpreter's lock, so it stops every thread: do it before serving.
        """
        self._embedded.runner()


class _Embedded:
    def __init__(self, name: str, weights: str) -> None:
        self._name = name
        self._weights = weights

    def runner(self) -> "Runner":
        with _loading:
            if self._weights not in _runners:
                _runners[self._weights] = _load(self._weights)
            return _runners[self._weights]

    async def send(self, call: WireRequest, on_text: OnText) -> WireReply:
        loop = asyncio.get_running_loop()
        pieces: asyncio.Queue[str | None] = asyncio.Queue()
        abandoned = threading.Event()

        def hand_over(piece: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        work = loop.create_task(in_thread(lambda: self._generate(call, hand_over, abandoned)))
        work.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await pieces.get()) is not None:
                on_text(piece)
            return await work
        finally:
            abandoned.set()
            work.cancel()

    def _generate(
        self, call: WireRequest, on_text: OnText, abandoned: threading.Event
    ) -> WireReply:
        try:
            runner = self.runner()
        except ConfigError as error:
            raise ModelError(str(error)) from None
        reply = WireReply(message=Message(role="assistant"), ending="none")
        if abandoned.is_set():
            return reply
        try:
            for chunk in runner.send_chat_completion_request(_request(call)):  # type: ignore[union-attr]
                if abandoned.is_set():
                    break  # Dropping the stream is what stops the engine.
                choice = chunk.choices[0]
                if piece := choice.delta.content:
                    reply.message.content += piece
                    on_text(piece)
                reply.ending = choice.finish_reason or reply.ending
                if chunk.usage:
                    reply.input_tokens = chunk.usage.prompt_tokens
                    reply.output_tokens = chunk.usage.completion_tokens
        except ValueError as error:
            said = " ".join(str(error).split())[:300]
            if "sequence length" in said:
                raise overflow(self._name, said) from None
            raise Rejected(f"The model {self._name} failed: {said}", said) from None
        return reply


def _request(call: WireRequest) -> "ChatCompletionRequest":
    from mistralrs import ChatCompletionRequest

    return ChatCompletionRequest(
        model="default",
        messages=[{"role": message.role, "content": message.content} for message in call.messages],
        max_tokens=call.max_tokens or _MAX_OUTPUT_TOKENS,
        temperature=call.temperature,
        stream=True,
        enable_thinking=False,
        grammar=json.dumps({**call.schema.schema, **_GRAMMAR_OPTIONS}) if call.schema else None,
        grammar_type="json_schema" if call.schema else None,
    )


def _load(weights: str) -> "Runner":
    folder = _folder(weights)
    os.environ.setdefault("RUST_LOG", "off")
    from mistralrs import Runner, Which

    print(f"Loading {weights}. This can take a minute.", file=sys.stderr, flush=True)
    which = Which.Plain(model_id=str(folder))
    try:
        return Runner(which, in_situ_quant="Q8_0", token_source="none")  # type: ignore[arg-type]
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        said = " ".join(str(error).split())[:300]
        raise ConfigError(f"The model {weights} cannot be loaded: {said}") from None


def _folder(weights: str) -> Path:
    folder = Path(weights).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or weights.startswith("."):
            raise ConfigError(f"There is no folder {weights}. Check --model.")
        folder = _cached(weights) or _download(weights)
    if not _is_complete(folder):
        raise ConfigError(
            f"{weights} does not hold a model: config.json, tokenizer.json, "
            "tokenizer_config.json and all of its *.safetensors files are needed. Check --model."
        )
    return folder.resolve()


def _is_complete(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    try:
        shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else []
    except (ValueError, LookupError):
        return False
    needed = {"config.json", "tokenizer.json", "tokenizer_config.json", *shards}
    return all((folder / name).exists() for name in needed) and any(folder.glob("*.safetensors"))


def _cached(repository: str) -> Path | None:
    """Once the weights are here, starting needs no network."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, "config.json")
    except ValueError:
        return None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_complete(folder) else None


def _download(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    print(f"Downloading {repository} from Hugging Face, once.", file=sys.stderr, flush=True)
    try:
        return Path(snapshot_download(repository, allow_patterns=_FILES, ignore_patterns="*/*"))
    except Exception as error:  # The hub raises HTTP, file system and validation errors alike.
        said = str(error).strip().partition("\n")[0][:200]
        raise ConfigError(
            f"The model {repository} cannot be downloaded from Hugging Face ({said}). "
            "Check its name and the network, or name a folder: --model local:FOLDER."
        ) from None
