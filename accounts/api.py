"""What every API route shares: bearer tokens, scopes, the codec, paging and the form of errors."""

from collections.abc import Mapping
from typing import IO, Any, ClassVar, TypeVar
from uuid import UUID

from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, TypeAdapter
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from accounts.actions import token_digest
from accounts.models import ApiToken, Scope
from stateward import _limits as limits
from stateward._codec import Json, dumps, loads, printable
from stateward._errors import BadValue, RuleViolation
from stateward._schemas import to_typed

Shape = TypeVar("Shape", bound=BaseModel)
Row = TypeVar("Row", bound=Model)

# Any other refusal is a conflict with the session's state.
_STATUS_OF = {
    "too_large": 413,
    "stale_version": 412,
    "too_many_messages": 429,
    **dict.fromkeys(["bad_value", "undeclared_slot", "slot_kind", "unknown_workflow", "key_reused"], 422),
    **dict.fromkeys(["bad_signature", "bad_key", "reason_needed"], 422),
    **dict.fromkeys(["scope", "role", "own_request", "actor"], 403),
}


def status_of(violation: RuleViolation) -> int:
    return _STATUS_OF.get(violation.code, 409)


def problem(status: int, code: str, detail: str) -> JsonResponse:
    """An error as RFC 9457 describes it."""
    body = {"status": status, "code": code, "detail": printable(detail)}
    return JsonResponse(body, status=status, content_type="application/problem+json")


def read_json(stream: IO[bytes] | HttpRequest) -> Json:
    data = stream.read(limits.REQUEST_BYTES + 1)
    if len(data) > limits.REQUEST_BYTES:
        raise RuleViolation("too_large", f"A request may have {limits.REQUEST_BYTES:,} bytes at most.")
    return loads(data, "The request")


def read_shape(shape: type[Shape], data: Json) -> Shape:
    found: Shape = to_typed(TypeAdapter(shape), data, "request")
    return found


class _AlwaysJson(BaseContentNegotiation):
    """There is one format, so a missing or wrong Content-Type is no reason to refuse."""

    def select_parser(self, request: Request, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class _CodecParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return read_json(stream)


class _CodecRenderer(BaseRenderer):
    media_type = "application/json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None
    ) -> bytes:
        return dumps(data)


def bearer_secret(request: HttpRequest | Request) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise exceptions.NotAuthenticated("Send the header `Authorization: Bearer TOKEN`.")
    return secret.strip()


class _BearerToken(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, ApiToken]:
        tokens = ApiToken.objects.select_related("tenant")
        if token := tokens.filter(digest=token_digest(bearer_secret(request)), revoked_at=None).first():
            return None, token
        raise exceptions.AuthenticationFailed(
            "The token is unknown or revoked. `stateward-server token` makes one."
        )

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ApiView(APIView):
    """A route for API tokens. GET needs the scope `read`, and anything else needs `write_scope`."""

    authentication_classes = (_BearerToken,)
    permission_classes = ()
    parser_classes = (_CodecParser,)
    renderer_classes = (_CodecRenderer,)
    content_negotiation_class: Any = _AlwaysJson
    metadata_class = None
    write_scope: ClassVar[Scope] = Scope.WRITE
    token: ApiToken

    def check_permissions(self, request: Request) -> None:
        self.token = request.auth  # type: ignore[assignment]
        require_scope(self.token, Scope.READ if request.method in ("GET", "HEAD") else self.write_scope)

    def handle_exception(self, exc: Exception) -> Any:
        return error_response(exc)


def error_response(error: Exception) -> JsonResponse:
    if isinstance(error, RuleViolation):
        return problem(status_of(error), error.code, error.reason)
    if isinstance(error, Http404):
        return problem(404, "not_found", "There is nothing here that this token can see.")
    if not isinstance(error, exceptions.APIException):
        raise error
    response = problem(error.status_code, error.default_code, str(error.detail))
    if error.status_code == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return problem(404, "not_found", "The API has no such route.")


def require_scope(token: ApiToken, scope: Scope) -> None:
    if scope not in token.scopes:
        raise RuleViolation("scope", f"To {scope.label}, a token needs the scope `{scope}`.")


def query_number(
    query: Mapping[str, Any], name: str, default: int, *, least: int = 0, most: int = 2**31 - 1
) -> int:
    text = query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 12 and least <= int(text) <= most):
        raise BadValue(f"`{name}` must be a whole number from {least} to {most:,}.")
    return int(text)


def query_id(query: Mapping[str, Any], name: str) -> UUID | None:
    try:
        return UUID(query[name]) if name in query else None
    except ValueError:
        raise BadValue(f"`{name}` must be an id.") from None


def query_choice(query: Mapping[str, Any], name: str, choices: list[str]) -> str | None:
    if name in query and query[name] not in choices:
        raise BadValue(f"`{name}` must be one of: {', '.join(choices)}.")
    return query.get(name)


def page_size(query: Mapping[str, Any]) -> int:
    return query_number(query, "limit", limits.PAGE_SIZE, least=1, most=limits.PAGE_SIZE)


def page_of(
    rows: QuerySet[Row], everything: QuerySet[Row], by: str, query: Mapping[str, Any]
) -> tuple[list[Row], Any]:
    """Oldest first. The cursor is the last row's id, looked up in `everything` in case it left the filter."""
    if after := query_id(query, "after"):
        if (moment := everything.filter(pk=after).values_list(by, flat=True).first()) is None:
            raise BadValue("`after` is not an id from this list.")
        rows = rows.filter(Q(**{f"{by}__gt": moment}) | Q(**{by: moment, "pk__gt": after}))
    limit = page_size(query)
    found = list(rows.order_by(by, "pk")[: limit + 1])
    return found[:limit], found[limit - 1].pk if len(found) > limit else None


def page_response(items: list[Json], following: object) -> Response:
    return Response({"items": items, "next": following})
