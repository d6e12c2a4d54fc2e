"""A scripted model that remembers what it was asked."""

from decimal import Decimal

from stateward.testing import ScriptedModel


class Spy(ScriptedModel):
    """It raises each of `errors` first. `price` is in dollars a token."""

    def __init__(self, *, price=0, calls_tools=True, errors=(), **script):
        super().__init__(script)
        self.requests, self.price, self.calls_tools, self.errors = [], price, calls_tools, list(errors)

    def cost(self, input_tokens, output_tokens):
        return None if self.price is None else Decimal(self.price) * (input_tokens + output_tokens)

    def reply(self, request):
        self.requests.append(request)
        if self.errors:
            raise self.errors.pop(0)
        return super().reply(request)

    @property
    def last(self):
        return "\n".join(message.text for message in self.requests[-1].messages)
