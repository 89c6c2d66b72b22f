"""A strict stand-in for OpenAI's Responses API. Every reply begins with encrypted reasoning."""

from tests.standins.model import (
    ModelServer,
    fragments,
    require,
    require_call,
    require_fields,
    tokens,
)

FIELDS = {
    "message": "type role content phase",
    "reasoning": "type summary encrypted_content",
    "function_call": "type call_id name arguments",
    "function_call_output": "type call_id output",
}


class ResponsesServer(ModelServer):
    path = "/v1/responses"
    seal = "sealed-thought"

    def settings(self, **more):
        return super().settings(api_mode="responses", **more)

    def check(self, request):
        require_fields(
            request,
            "model input instructions store include stream tools tool_choice max_output_tokens "
            "temperature top_p",
        )
        require(request["store"] is False, "This organisation stores nothing")
        require(request.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
        for tool in request.get("tools", ()):
            require_fields(tool, "type name description parameters strict")
        called, answered = [], []
        for item in request["input"]:
            kind = item.get("type", "message")
            require_fields(item, FIELDS[kind])
            if kind == "message":
                first, prefix = item["content"][0], "out" if item["role"] == "assistant" else "in"
                require(first["type"] == f"{prefix}put_text", "Cannot determine type of item")
                require(first["text"], "A message is empty")
            elif kind == "reasoning":
                require(item["encrypted_content"] == self.seal, "Bad encrypted content")
            elif kind == "function_call":
                require(item["call_id"] not in called, "Duplicate call id")
                require_call(item["call_id"], item["name"], item["arguments"])
                called.append(item["call_id"])
            else:
                require(item["call_id"] in called, "No tool call found for this output")
                answered.append(item["call_id"])
        require(sorted(called) == sorted(answered), "No tool output found for a call")

    async def events(self, request, pieces):
        yield item_done(type="reasoning", id="rs_1", summary=[], encrypted_content=self.seal)
        calls, text = [], ""
        async for piece in pieces:
            if isinstance(piece, str):
                text += piece
                yield {"type": "response.output_text.delta", "delta": piece}
            else:
                calls.append(piece)
        if text:
            yield item_done(type="message", phase="commentary" if calls else "final_answer")
        for call in calls:
            item = {"type": "function_call", "call_id": self.call_id(), "name": call.name}
            yield {"type": "response.output_item.added", "item": item | {"arguments": ""}}
            for fragment in fragments(call.arguments):
                yield {"type": "response.function_call_arguments.delta", "delta": fragment}
            yield item_done(**item, arguments=call.arguments)
        usage = {
            "input_tokens": tokens(request),
            "output_tokens": tokens(text) + 1,
            "input_tokens_details": {"cached_tokens": 5},
        }
        yield {"type": "response.completed", "response": {"status": "completed", "usage": usage}}


def item_done(**item):
    return {"type": "response.output_item.done", "item": item}
