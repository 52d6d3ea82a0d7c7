import json

from hypothesis import given
from hypothesis import strategies as st

from crawlmon.utils.redaction import redact_signed_urls

CREDENTIAL_FIELDS = {
    "downloadUrl": "https://web.example/bundles/7?signature=SECRET",
    "screenshot": "https://cdn.example/a.png?token=SECRET",
    "screenshots": ["https://cdn.example/b.png?token=SECRET", "https://cdn.example/c.png?token=SECRET"],
    "headers": {"Cookie": 'SECRET"}'},
}


@given(st.text() | st.just(json.dumps(CREDENTIAL_FIELDS)), st.sampled_from([None, 2]))
def test_redaction_masks_credentials_and_preserves_page_text(text, indent):
    redacted = json.loads(
        redact_signed_urls(json.dumps({"markdown": text} | CREDENTIAL_FIELDS, indent=indent).encode())
    )
    assert redacted.pop("markdown") == text
    assert redacted == {
        "downloadUrl": "https://web.example/***",
        "screenshot": "https://cdn.example/a.png?***",
        "screenshots": ["https://cdn.example/b.png?***", "https://cdn.example/c.png?***"],
        "headers": "***",
    }
