import pytest

from crawlmon.model import CrawlmonError, SecretKind
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.urls import normalize_url, normalize_urls
from crawlmon.utils.user_input import extract_job_id, normalize_job_reference, normalize_secret

URL = "https://garden.example/a"
JOB_ID = "00000000-0000-4000-8000-000000000001"


@pytest.mark.parametrize(
    "user_input",
    [
        "garden.example/a",
        "https:/garden.example/a",
        "HTTPS:///Garden.Example/a",
        f"http://{URL}",
        f"{URL},",
        f' "{URL}",\n',
        f"'{URL}'",
        f"<{URL}>",
        f"({URL})",
        f"[Beans]({URL})",
    ],
)
def test_normalize_url_repairs_pasted_url(user_input):
    assert normalize_url(user_input) == URL


@pytest.mark.parametrize(
    "url",
    [
        "https://garden.example?contact=a@b",
        f"https://archive.example/2020/{URL}",
        f"https://garden.example/?urls={URL},{URL}",
        f"{URL}_(plant)",
        "https://bücher.example/ä",
        "http://[::1]:8080/",
        "https://docs.md",
    ],
)
def test_normalize_url_preserves_valid_url(url):
    assert normalize_url(url) == url


@pytest.mark.parametrize(
    ("user_input", "expected_message"),
    [
        (f"{URL} {URL}", "more than one URL"),
        (f"{URL},{URL}", "more than one URL"),
        (f"{URL}{URL}", "more than one URL"),
        ("a.example,b.example", "host is invalid"),
        ("http//garden.example", "must start with"),
        ("htps://garden.example", "must start with"),
        ("ftp://garden.example", "must start with"),
        ("1.", "number"),
        ("catalogue.pdf", "file name"),
        ("https://user:secret@garden.example", "password"),
        ("https://user:secret?1@garden.example", "port is invalid"),
    ],
)
def test_normalize_url_reports_cause(user_input, expected_message):
    with pytest.raises(CrawlmonError, match=expected_message) as error:
        normalize_url(user_input)
    assert "secret" not in str(error.value)


def test_normalize_urls_removes_duplicates():
    assert normalize_urls(["garden.example/a", URL, "a.example", "a.example/"]) == (URL, "https://a.example")


@pytest.mark.parametrize(
    ("user_input", "expected_id"),
    [
        (f'"{JOB_ID}",', JOB_ID),
        (f'  "jobId": "{JOB_ID}",', JOB_ID),
        (f"https://api.example/v1/crawl/{JOB_ID}/results?page=2", JOB_ID),
        ("api.example/api/jobs/17/pages", "17"),
        ("https://garden.example/beans", ""),
        ("garden.example", ""),
    ],
)
def test_extract_job_id_finds_id_or_nothing(user_input, expected_id):
    assert extract_job_id(normalize_job_reference(user_input)) == expected_id


@pytest.mark.parametrize(
    "user_input",
    ["Bearer fc-1", '"fc-1"\r', "“fc-1”", "'Authorization: Bearer fc-1'", 'FIRECRAWL_API_KEY="fc-1"'],
)
def test_api_key_is_normalized_in_input_and_environment(monkeypatch, tmp_path, user_input):
    monkeypatch.setenv("CRAWLMON_MAIN_API_KEY", user_input)
    assert SecretStore(DataDirectory(tmp_path), use_keyring=False).read("main").api_key == "fc-1"
    assert normalize_secret(SecretKind.API_KEY, user_input) == "fc-1"
