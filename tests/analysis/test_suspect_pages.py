"""The classifier's rules, on model-written pages. These are the pages that the rules were tuned on."""

import pytest

from crawlmon.model.health import SuspectReason
from crawlmon.simulator import SimulatedSite
from tests.benchmarks.suspect_pages import TUNING_PATH, Page, classify_pages, load_cases

HOST = "https://site.example"
HEADER = "[Home](/)\n\n[Products](/products)\n\n[Blog](/blog)\n\n[Sign in](/login)\n\nSearch"
FOOTER = (
    "Please sign in to leave a comment.\n\nYou need to enable JavaScript to use the search.\n\n"
    + "We use cookies to measure traffic and to remember your settings, as our policy describes. " * 5
)
WALLS = [
    (SuspectReason.SIGN_IN, "Site", "# Sign in\n\nUsername\n\nPassword \\*\n\nRemember me"),
    (SuspectReason.SIGN_IN, "Site", "You must be logged in to view this page."),
    (SuspectReason.SIGN_IN, "Site", "Gebruikersnaam\n\nWachtwoord\n\nInloggen"),
    (
        SuspectReason.CHALLENGE,
        "Attention Required!",
        "# Sorry, you have been blocked\n\nRay ID: `8f3a9c01d2e4`",
    ),
    (SuspectReason.CHALLENGE, "Site", "Our systems have detected unusual traffic from your network."),
    (SuspectReason.LOADING, "Site", "Please wait..."),
    (SuspectReason.LOADING, "Site", "正在加载"),
    (SuspectReason.ERROR_PAGE, "502 Bad Gateway", "# 502 Bad Gateway\n\nnginx"),
    (SuspectReason.ERROR_PAGE, "Site", "# 404\n\nThis page could not be found."),
    (SuspectReason.ERROR_PAGE, "Site", "Si è verificato un errore."),
]


def add_frame(markdown):
    return f"{HEADER}\n\n{markdown}\n\n{FOOTER}"


CONTENT_PAGES = [Page(page.url, page.title, add_frame(page.markdown)) for page in SimulatedSite(8)]


def classify_page(markdown, title="Site", path="/guide", previous_page=None, **fields):
    """Return the reason for one page in a crawl of otherwise good pages."""
    reasons = classify_pages([*CONTENT_PAGES, Page(HOST + path, title, markdown, **fields)], previous_page)
    assert reasons.keys() <= {len(CONTENT_PAGES)}
    return reasons.get(len(CONTENT_PAGES))


@pytest.mark.parametrize(("reason", "title", "markdown"), WALLS)
def test_wall_is_suspect_with_and_without_site_frame(reason, title, markdown):
    assert classify_page(markdown, title) is reason
    assert classify_page(add_frame(markdown), title) is reason


@pytest.mark.parametrize(("reason", "title", "markdown"), WALLS)
@pytest.mark.parametrize("content_page_count", [0, 3])
def test_wall_is_suspect_when_majority_of_pages_share_it(reason, title, markdown, content_page_count):
    walls = [Page(f"{HOST}/{name}", title, add_frame(markdown)) for name in "abcdefghi"]
    assert set(classify_pages(walls + CONTENT_PAGES[:content_page_count])) == set(range(9))


@pytest.mark.parametrize(
    ("path", "title", "markdown"),
    [
        ("/about", "About", "# About\n\nWe make chairs."),
        ("/a", "Bots", '# Bots\n\nSome sites ask "are you a robot?" before they show anything.'),
        (
            "/api/auth",
            "login()",
            "# login()\n\n```\nlogin(user)\n```\n\nuser\n\npassword\n\nReturns a token.",
        ),
        ("/toc", "Contents", "- [Access denied](/a)\n- [Please wait](/b)\n- [Password](/c)"),
        ("/login", "Sign in", "# Sign in\n\nEmail\n\nPassword"),
        (
            "/errors/502",
            "502 Bad Gateway",
            "# 502 Bad Gateway\n\nThe upstream server sent an invalid response.",
        ),
        ("/map", "Map", "# Map\n\nOur office is next to the station, on the second floor.\n\nLoading..."),
        ("/photo", "Photo", "![A chair](/chair.jpg)"),
    ],
)
def test_short_page_is_not_suspect(path, title, markdown):
    assert classify_page(add_frame(markdown), title, path) is None
    assert classify_pages([Page(HOST + path, title, markdown)]) == {}


def test_template_without_content_is_navigation_only():
    assert classify_page(add_frame("")) is SuspectReason.NAVIGATION_ONLY


@pytest.mark.parametrize(
    ("final_path", "expected"),
    [
        ("/users/sign_in", SuspectReason.SIGN_IN),
        ("/belepes?vissza=%2Fguide", SuspectReason.SIGN_IN),
        ("/v2/guide?from=/guide", None),
        ("/handbook", None),
    ],
)
def test_redirect_is_suspect_only_if_it_leads_to_sign_in(final_path, expected):
    assert classify_page("# Üdvözöljük", final_url=HOST + final_path) is expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<form><label>Jelszavad</label><input name=p type='password'></form>", SuspectReason.SIGN_IN),
        ("<p>Egy pillanat</p><script>window._cf_chl_opt = {}</script>", SuspectReason.CHALLENGE),
        ("<title>App</title><div id=root></div><script>start()</script>", SuspectReason.EMPTY),
        ("<h1>About</h1><p>We make <b>chairs</b>.</p><div class=g-recaptcha></div>", None),
    ],
)
def test_html_markup_is_classified_without_markdown(html, expected):
    assert classify_page(None, html=html) is expected


def test_short_text_on_many_pages_is_suspect_in_any_language():
    pages = [Page(f"{HOST}/{name}", "Site", add_frame("# Hozzáférés megtagadva")) for name in "abcde"]
    assert classify_pages(pages + CONTENT_PAGES) == dict.fromkeys(range(5), SuspectReason.SHARED_TEXT)


def test_aliases_of_one_page_are_not_suspect():
    paths = ["/v1/faq", "/v2/faq/", "/v3/faq.html", "/faq?page=2", "/faq/index.html", "/de/faq"]
    assert classify_pages([Page(HOST + path, "FAQ", "# FAQ\n\nNone yet.") for path in paths]) == {}


def test_many_redirects_to_home_page_are_suspect():
    home = CONTENT_PAGES[0]._replace(url=HOST)
    pages = [home._replace(url=f"{HOST}/{name}", final_url=f"{HOST}/") for name in "abcde"]
    reasons = classify_pages([*pages, home, *CONTENT_PAGES[1:]])
    assert reasons == dict.fromkeys(range(5), SuspectReason.SHARED_REDIRECT)


@pytest.mark.parametrize(
    ("title", "markdown", "expected"),
    [
        ("Site", "# FAQ", SuspectReason.TEXT_LOSS),
        ("Whoops", "# Whoops\n\nWe looked everywhere.", SuspectReason.TEXT_LOSS),
        ("FAQ | Site", "\n".join(f"[Topic {name}](/{name})" for name in "abcdef"), SuspectReason.TEXT_LOSS),
        ("FAQ | Site", "# FAQ\n\nThe answers have moved to the handbook.", None),
    ],
)
def test_text_loss_is_suspect_only_with_second_signal(title, markdown, expected):
    previous_page = Page(f"{HOST}/guide", "FAQ | Site", add_frame("One more answer to a question. " * 100))
    assert classify_page(add_frame(markdown), title) is None
    assert classify_page(add_frame(markdown), title, previous_page=previous_page) is expected


@pytest.mark.parametrize("fragment", ["[", "](", "![", "<script", "<a ", '"', "1 ", "page ", "/", "{{"])
def test_repeated_markup_is_classified_within_test_timeout(fragment):
    text = fragment * 100_000
    assert (
        classify_pages([Page(f"{HOST}/{text}", text, text, HOST), Page(HOST, "", None, html=text)])
        is not None
    )


@pytest.mark.parametrize(
    ("label", "title", "path", "markdown"), [case for case in load_cases(TUNING_PATH) if case[0] != "menu"]
)
def test_tuning_page_has_expected_verdict(label, title, path, markdown):
    markdown = markdown.replace("{id}", "8f3a9c01d2e47b55").replace("shop.example", "site.example")
    reason = classify_page(add_frame(markdown), title, path or "/guide")
    assert (reason is None) == (label == "good")
    assert (reason is SuspectReason.PAYWALL) == (label == "paywall")


@pytest.mark.parametrize("is_in_footer", [False, True])
def test_repeated_paywall_notice_is_suspect_unless_complete_articles_have_it(is_in_footer):
    notice = "Subscribe to keep reading"
    teasers = [
        Page(f"{HOST}/{name}", name, add_frame(f"{f'The story of {name} starts here. ' * 9}\n\n{notice}"))
        for name in "abcdef"
    ]
    article = f"{'One more sentence of a long article. ' * 60}\n\n{notice if is_in_footer else ''}"
    reasons = classify_pages([*teasers, Page(f"{HOST}/free", "Free", add_frame(article))])
    assert reasons == ({} if is_in_footer else dict.fromkeys(range(6), SuspectReason.PAYWALL))


def test_empty_categories_with_own_titles_are_not_suspect():
    markdown = add_frame("There are no products in this category.")
    pages = [Page(f"{HOST}/{name}", f"{name} | Site", markdown) for name in "abcde"]
    assert classify_pages(pages + CONTENT_PAGES) == {}


def test_new_redirect_to_home_page_is_suspect():
    home = CONTENT_PAGES[0]
    previous_page = Page(f"{HOST}/guide", "Guide", add_frame("One more step. " * 100))
    assert classify_page(home.markdown, home.title, final_url=HOST) is None
    reason = classify_page(home.markdown, home.title, final_url=HOST, previous_page=previous_page)
    assert reason is SuspectReason.TEXT_LOSS
