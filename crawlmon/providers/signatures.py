"""Webhook signature and token verification. All comparisons run in constant time."""

import hmac

from crawlmon.model import Delivery, hash_secret
from crawlmon.utils.formatting import format_duration

TOKEN_HEADER = "X-Hook-Token"
TIMESTAMP_TOLERANCE_SECONDS = 300


class VerificationError(Exception):
    """The delivery failed verification. The message tells the user how to fix the cause."""


class SecretUnavailableError(VerificationError):
    """The source has no secret to verify with, so the sender should retry later."""


def compute_hmac(secret: str, message: bytes) -> str:
    return hmac.digest(secret.encode(), message, "sha256").hex()


def require_header(delivery: Delivery, header_name: str, secret: str, hint: str = "") -> str:
    """Return the value of `header_name`. Raise `VerificationError` if it or `secret` is missing."""
    if not secret:
        raise SecretUnavailableError("This source has no signing secret yet.")
    if value := delivery.headers.get(header_name.lower()):
        return value
    raise VerificationError(f"The delivery is unsigned: it has no {header_name} header. {hint}".strip())


def verify_sha256(signature: str, secret: str, message: bytes) -> None:
    """Verify a `signature` of the form `sha256=HEX` over `message`."""
    algorithm, _, digest = signature.partition("=")
    if algorithm.strip() != "sha256":
        raise VerificationError("The signature is not of the form sha256=HEX.")
    _verify_any_digest([digest], secret, message)


def verify_timestamped(delivery: Delivery, header_name: str, secret: str) -> None:
    """Verify a header of the form `t=SECONDS,v1=HEX`, whose digest covers the timestamp and the body."""
    fields = [
        field.strip().partition("=") for field in require_header(delivery, header_name, secret).split(",")
    ]
    sent_at = next((value for key, _, value in fields if key == "t"), "")
    digests = [value for key, _, value in fields if key == "v1"]
    if not is_timestamp(sent_at) or not digests:
        raise VerificationError("The signature is not of the form t=SECONDS,v1=HEX.")
    _verify_any_digest(digests, secret, prefix_timestamp(sent_at, delivery.body))
    verify_timestamp(int(sent_at), delivery)


def sign_timestamped(body: bytes, secret: str, now: float) -> str:
    return f"t={int(now)},v1={compute_hmac(secret, prefix_timestamp(str(int(now)), body))}"


def prefix_timestamp(sent_at: str, body: bytes) -> bytes:
    return sent_at.encode() + b"." + body


def is_timestamp(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 16


def verify_timestamp(sent_at: float, delivery: Delivery) -> None:
    """Require `sent_at` to be within `TIMESTAMP_TOLERANCE_SECONDS` of `delivery.received_at`.

    Call this after the signature has matched, so that a forged request cannot cause a clock skew error.
    """
    age_seconds = int(delivery.received_at) - int(sent_at)
    if age_seconds > TIMESTAMP_TOLERANCE_SECONDS:
        raise VerificationError(
            f"The delivery was signed {format_duration(age_seconds)} before it was received: "
            "this computer's clock is ahead, or the request is a replay."
        )
    if -age_seconds > TIMESTAMP_TOLERANCE_SECONDS:
        raise VerificationError(
            f"This computer's clock is {format_duration(-age_seconds)} behind the sender's."
        )


def verify_token(delivery: Delivery, token: str) -> None:
    if not token:
        raise SecretUnavailableError("This source has neither a signing secret nor a token yet.")
    token_digest = delivery.headers.get(TOKEN_HEADER.lower())
    if token_digest is None:
        raise VerificationError(
            f"The delivery has no {TOKEN_HEADER} header. Add the token to the job's webhook headers."
        )
    if not hmac.compare_digest(token_digest, hash_secret(token.encode())):
        raise VerificationError(f"The {TOKEN_HEADER} header does not match this source's token.")


def _verify_any_digest(digests: list[str], secret: str, message: bytes) -> None:
    expected = compute_hmac(secret, message).encode()
    if not any(hmac.compare_digest(digest.strip().lower().encode(), expected) for digest in digests):
        raise VerificationError("The signature does not match this source's secret.")
