"""Chat pages in miniature: what each protocol's client keeps of a stream, and sends back."""

import json

from llmbridge import web

SECRET = "the-secret-of-the-tests"


def events_in(stream):
    """As JavaScript reads them: every number is a double, and a whole one has no fraction."""

    def number(digits):
        return int(value) if (value := float(digits)).is_integer() else value

    lines = [line.removeprefix(b"data: ") for line in stream.split(b"\n") if line.startswith(b"data: {")]
    return [json.loads(line, parse_int=number, parse_float=number) for line in lines]


class Page:
    """`await page.say(...)` and `await page.decide(...)` make one request each, to `client` with `options`."""

    def __init__(self, mode):
        self.mode, self.secret, self.client, self.options = mode, SECRET, None, {}
        self.messages, self.resume, self.asks, self.error = [], [], {}, None

    def open(self, client, **options):
        self.client, self.options = client, options
        return self

    def turn(self):
        return self.protocol(
            json.loads(json.dumps({"messages": self.messages, "resume": self.resume})), secret=self.secret
        )

    def events(self):
        turn = self.turn()
        start = self.client.stream_run if self.mode.name == "sync" else self.client.astream_run
        return turn.events(start(turn.messages, approvals=turn.approvals, **self.options))

    async def post(self, stop_at=None):
        """With `stop_at`, it hangs up after the piece that holds those bytes."""
        events, pieces = self.events(), []

        def is_enough(piece):
            pieces.append(piece)
            return stop_at is not None and stop_at in piece

        async def read():
            async for piece in events:
                if is_enough(piece):
                    break
            await events.aclose()

        if self.mode.name == "sync":
            any(map(is_enough, events))
            events.close()
        else:
            await self.mode._await(read)
        self.stream, self.error, self.asks = b"".join(pieces), None, {}
        for event in events_in(self.stream):
            assert None not in event.values() and self.error is None
            self.take(event["type"], event)

    async def say(self, text, **arguments):
        self.add("user", text)
        await self.post(**arguments)

    async def decide(self, approved, **arguments):
        for id, approval_id in self.asks.items():
            self.answer(id, approval_id, approved)
        await self.post(**arguments)

    def edit(self, old, new):
        text = json.dumps(self.messages)
        assert old in text
        self.messages = json.loads(text.replace(old, new))


class AiSdkPage(Page):
    protocol = web.AiSdk

    def add(self, role, text="", file=None, calls=(), packed=None):
        parts = [{"type": "text", "text": text}]
        parts += [{"type": "file", "url": file, "mediaType": "application/pdf"}] if file else []
        parts += [{"type": "data-llmbridge", "data": packed}] if packed else []
        self.messages.append({"role": role, "parts": parts})
        for call in calls:
            self.add_call(call)

    def add_call(self, call):
        part = {"type": f"tool-{call.name}", "toolCallId": call.id, "state": "input-available", "input": call.arguments}
        self.messages[-1]["parts"].append(part)

    def call(self, id):
        return next((part for part in self.messages[-1]["parts"][::-1] if part.get("toolCallId") == id), None)

    def answer(self, id, approval_id, approved):
        self.call(id).update(state="approval-responded", approval={"id": approval_id, "approved": approved})

    def give_result(self, id, text):
        self.call(id).update(state="output-available", output=text)

    @property
    def text(self):
        return "".join(part["text"] for part in self.messages[-1]["parts"] if part["type"] == "text")

    def take(self, kind, event):
        if self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": "assistant", "parts": []})
        parts = self.messages[-1]["parts"]
        if kind == "error":
            self.error = event["errorText"]
        elif kind == "start-step":
            parts.append({"type": "step-start"})
        elif kind in ("text-start", "reasoning-start"):
            parts.append({"type": kind.removesuffix("-start"), "text": ""})
        elif kind in ("text-delta", "reasoning-delta"):
            parts[-1]["text"] += event["delta"]
        elif kind.startswith("tool-"):
            self.take_call(kind.removeprefix("tool-"), event, parts)
        elif kind.startswith(("data-", "source-", "file")) and not event.get("transient"):
            parts.append(event)

    def take_call(self, stage, event, parts):
        id = event["toolCallId"]
        if stage == "input-start" and not self.call(id):
            parts.append({"type": f"tool-{event['toolName']}", "toolCallId": id})
        states = {"input-start": "input-streaming", "input-delta": "input-streaming", "input-error": "output-error"}
        part = self.call(id)
        part |= {name: event[name] for name in ("input", "output", "errorText") if name in event}
        part |= {"state": states.get(stage, stage), "resultProviderMetadata": event.get("providerMetadata")}
        if stage == "approval-request":
            self.asks[id] = event["approvalId"]
            part |= {"state": "approval-requested", "approval": {"id": event["approvalId"]}}


class AgUiPage(Page):
    protocol = web.AgUi

    def add(self, role, text="", file=None, calls=(), packed=None):
        source = {"type": "url", "value": file, "mimeType": "application/pdf"}
        content = [{"type": "text", "text": text}, {"type": "document", "source": source}] if file else text
        self.messages.append(
            {"id": f"m{len(self.messages)}", "role": role, "content": content, "encryptedValue": packed}
        )
        for call in calls:
            self.add_call(call)

    def add_call(self, call):
        latest = next(message for message in self.messages[::-1] if message["role"] == "assistant")
        function = {"name": call.name, "arguments": call.raw_arguments}
        latest.setdefault("toolCalls", []).append({"id": call.id, "function": function})

    def call(self, id):
        return next((call for each in self.messages for call in each.get("toolCalls", ()) if call["id"] == id), None)

    def answer(self, id, approval_id, approved):
        self.resume.append({"interruptId": approval_id, "status": "resolved", "payload": {"approved": approved}})

    def give_result(self, id, text):
        self.messages.append({"id": f"result-{id}", "role": "tool", "toolCallId": id, "content": text})

    @property
    def text(self):
        start = max(index for index, message in enumerate(self.messages) if message["role"] == "user")
        return "".join(message["content"] for message in self.messages[start:] if message["role"] == "assistant")

    def message(self, id, role=None):
        if not any(message["id"] == id for message in self.messages):
            assert role, "an event came before its message"
            self.messages.append({"id": id, "role": role, "content": ""})
        return next(message for message in self.messages if message["id"] == id)

    def take(self, kind, event):
        if kind.endswith("MESSAGE_START"):
            self.message(event["messageId"], event["role"])
        elif kind.endswith("MESSAGE_CONTENT"):
            self.message(event["messageId"])["content"] += event["delta"]
        elif kind == "TOOL_CALL_START":
            if not self.call(event["toolCallId"]):
                self.message(event["parentMessageId"], "assistant").setdefault("toolCalls", []).append(
                    {"id": event["toolCallId"]}
                )
            self.call(event["toolCallId"])["function"] = {"name": event["toolCallName"], "arguments": ""}
        elif kind == "TOOL_CALL_ARGS":
            self.call(event["toolCallId"])["function"]["arguments"] += event["delta"]
        elif kind == "TOOL_CALL_RESULT":
            self.message(event["messageId"], "tool").update(toolCallId=event["toolCallId"], content=event["content"])
        elif kind == "REASONING_ENCRYPTED_VALUE":
            self.message(event["entityId"])["encryptedValue"] = event["encryptedValue"]
        elif kind == "RUN_FINISHED":
            self.asks = {each["toolCallId"]: each["id"] for each in event.get("outcome", {}).get("interrupts", ())}
            self.resume = []
        elif kind == "RUN_ERROR":
            self.error = event["message"]
