"""A strict stand-in for Anthropic's Messages API. Every reply begins with signed thinking."""

import json

from tests.standins.model import (
    ModelServer,
    fragments,
    require,
    require_call,
    require_fields,
    tokens,
)

FIELDS = {
    "text": "type text cache_control",
    "image": "type source cache_control",
    "thinking": "type thinking signature",
    "tool_use": "type id name input cache_control",
    "tool_result": "type tool_use_id content is_error cache_control",
}


class AnthropicServer(ModelServer):
    path = "/v1/messages"
    seal = "sealed-thought"

    def settings(self, **more):
        return super().settings(api_mode="anthropic_messages", **more)

    def authorized(self, headers):
        return headers.getall("X-Api-Key", None) == [self.key] and "anthropic-version" in headers

    def check(self, request):
        require_fields(
            request,
            "model max_tokens messages system stream tools tool_choice "
            "temperature top_p top_k stop_sequences",
        )
        require(request.get("max_tokens"), "max_tokens is required")
        require(json.dumps(request).count('"cache_control"') <= 4, "Too many cache markers")
        for tool in request.get("tools", ()):
            require_fields(tool, "name description input_schema")
        waiting, seen = [], set()
        for number, turn in enumerate(request["messages"]):
            require(turn["role"] == ("user", "assistant")[number % 2], "Roles must alternate")
            require(turn["content"], "A message is empty")
            for block in turn["content"]:
                require_fields(block, FIELDS[block["type"]])
                self._check_block(block, turn["role"], waiting, seen)
            require(turn["role"] == "assistant" or not waiting, "A tool_use has no tool_result")
        require(len(request["messages"]) % 2, "The last message must be the user's")

    def _check_block(self, block, role, waiting, seen):
        if block["type"] == "tool_result":
            require(block["tool_use_id"] in waiting, "Unexpected tool_use_id")
            waiting.remove(block["tool_use_id"])
            return
        require(role == "assistant" or not waiting, "tool_result blocks must come first")
        if block["type"] == "text":
            require(block["text"].strip(), "Text blocks must contain non-whitespace text")
        elif block["type"] == "thinking":
            signed = (block["thinking"], block["signature"]) == ("Let me think.", self.seal)
            require(signed, "Invalid `signature` in `thinking` block")
        elif block["type"] == "tool_use":
            require(block["id"] not in seen, "tool_use ids must be unique")
            require_call(block["id"], block["name"], json.dumps(block["input"]))
            waiting.append(block["id"])
            seen.add(block["id"])

    def encode(self, event):
        return f"event: {event['type']}\n".encode() + super().encode(event)

    async def events(self, request, pieces):
        usage = {"input_tokens": tokens(request) - 7, "output_tokens": 1}
        usage |= {"cache_read_input_tokens": 5, "cache_creation_input_tokens": 2}
        yield {"type": "message_start", "message": {"usage": usage}}
        yield block_start(0, type="thinking", thinking="")
        for fragment in ("Let me ", "think."):
            yield block_delta(0, type="thinking_delta", thinking=fragment)
        yield block_delta(0, type="signature_delta", signature=self.seal)
        yield {"type": "ping"}
        index, reason = 0, "end_turn"
        async for piece in pieces:
            if isinstance(piece, str):
                if index == 0:
                    yield block_start(index := 1, type="text", text="")
                yield block_delta(1, type="text_delta", text=piece)
                continue
            index, reason = index + 1, "tool_use"
            yield block_start(index, type="tool_use", id=self.call_id(), name=piece.name, input={})
            for fragment in fragments(piece.arguments):
                yield block_delta(index, type="input_json_delta", partial_json=fragment)
        yield message_end(reason)
        yield {"type": "message_stop"}


def block_start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


def message_end(reason):
    usage = {"input_tokens": None, "output_tokens": 9}
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
