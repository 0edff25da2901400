"""Deciding from a JWT's claims whether it is a user's login to a tenant's application.

An identity provider signs several kinds of token with the same keys, so a good signature does not settle that.
"""

from everloop.domain.jsontext import Json
from everloop.domain.tenant import JwtIssuer
from everloop.domain.text import clean

# The header `cat` of a session token. Clerk gives other values to the tokens that it makes for other services.
_CLERK_SESSION = "cl_B7d4PD111AAA"


def audience_fault(claims: Json, issuer: JwtIssuer) -> str | None:
    """Say why a JWT was not made for the tenant's application, or return None if it was."""
    name, value = issuer.audience_claim, claims.get(issuer.audience_claim)
    if name != "aud" and claims.get("aud"):
        return f"it was made for the `aud` {shown(claims['aud'])}, and the tenant takes tokens that have only `{name}`"
    if not value:
        others = [other for other in ("azp", "client_id") if claims.get(other)]
        return f"it has no `{name}`" + (f", and the tenant's `audience_claim` is not `{others[0]}`" if others else "")
    if not any(each in issuer.audiences for each in (value if isinstance(value, list) else [value])):
        return f"its `{name}` is {shown(value)}, which is not the tenant's `audience`"
    return None


def login_fault(header: Json, claims: Json, issuer: JwtIssuer) -> str | None:
    """Say why a JWT is not the login of a user, or return None if it is one."""
    user = claims.get(issuer.user_claim)
    if not _is_user_id(user):
        return f"its `{issuer.user_claim}` is not a user's id of 1 to 256 characters"
    if _is_machine(str(claims.get("sub", user)), claims):
        return "it was issued to a machine, and not to a user"
    # Anyone can sign up with another person's email address or phone number. Cognito may write the flag as a string.
    if claims.get(f"{issuer.user_claim}_verified") in (False, "false"):
        return f"its `{issuer.user_claim}` is not verified, so it may be someone else's"
    if _is_anonymous(claims) and not issuer.allow_anonymous:
        return "its user is anonymous, and the tenant does not have `allow_anonymous`"
    if claims.get("sts") == "pending":
        return "its Clerk session is pending, so the user has not finished signing in"
    if issuer.audience_claim == "azp" and header.get("cat", _CLERK_SESSION) != _CLERK_SESSION:
        return "it is not Clerk's session token; call `getToken()` with no template"
    # Every token of a Supabase project has this audience, including those of other people's OAuth applications.
    if claims.get("aud") in ("authenticated", ["authenticated"]) and claims.get("client_id"):
        return f"Supabase issued it to the OAuth client {shown(claims['client_id'])}"
    return None


def shown(value: object) -> str:
    """Quote a value from a JWT for an error's message."""
    return clean(repr(value))[:200]


def _is_user_id(value: object) -> bool:
    return type(value) in (str, int) and 0 < len(text := str(value)) <= 256 and clean(text) == text


def _is_machine(subject: str, claims: Json) -> bool:
    """Recognise a token from OAuth's client credentials grant, as Auth0, Cognito and RFC 9068 write one."""
    is_cognitos = claims.get("token_use") == "access" and "username" not in claims
    return subject.endswith("@clients") or is_cognitos or subject == claims.get("client_id")


def _is_anonymous(claims: Json) -> bool:
    """Recognise a guest of Supabase or Firebase. Anyone can become any number of them, each with a user's limits."""
    firebase = claims.get("firebase")
    is_firebases = isinstance(firebase, dict) and firebase.get("sign_in_provider") == "anonymous"
    return claims.get("is_anonymous") is True or is_firebases
