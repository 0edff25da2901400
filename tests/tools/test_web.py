"""The `web` tool set. Every connection goes to the tests' own server on loopback."""

import asyncio
import json
import re

import pytest
from yarl import URL

from everloop.config import WebConfig
from everloop.domain.agent import AgentSpec
from everloop.tools.outbound import MAX_RESPONSE_BYTES
from everloop.tools.web import WebToolSet
from tests.support.model import calls, script
from tests.tools.peers import invocation, running_site


@pytest.fixture
def site():
    with running_site() as site:
        yield site


def using(scenario, allow=("127.0.0.1",), searxng=None):
    async def run():
        web = WebToolSet(allow, WebConfig(searxng_url=searxng))
        try:
            return await scenario(*(tool.run for tool in web.tools(AgentSpec())))
        finally:
            await web.close()

    return asyncio.run(run())


def fetch(url, **options):
    return using(lambda fetch_url, *_: fetch_url(invocation(url=url)), **options)


def search(url, **arguments):
    return using(lambda _, web_search: web_search(invocation(**arguments)), allow=(), searxng=url)


def test_a_page_is_its_readable_text_with_links_that_can_be_followed(site):
    url = site.put("""<html><head><style>p {}</style><script>track()</script></head><body><nav>Menu</nav>
        <form><h1>Tea &amp; cake</h1><p>See <a href="../prices">prices</a>.<img src="cake.png"></form>""")
    assert fetch(url).text.strip() == f"# Tea & cake\n\nSee [prices]({site.url}/prices)."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("<p>café".encode("cp1252"), "text/html; charset=ISO-8859-1"),
        ('<meta charset="windows-1252"><p>café'.encode("cp1252"), "TEXT/HTML"),
        ("café".encode("utf-16"), "text/plain"),
        ("café".encode("utf-8-sig"), "application/ld+json; charset=nonsense"),
        ("café", None),
    ],
)
def test_text_is_read_in_its_own_encoding(site, body, kind):
    assert fetch(site.put(body, kind)).text.strip() == "café"


def test_the_pages_of_a_long_text_add_up_to_it_though_the_site_changes(site):
    async def scenario(fetch_url):
        read, offset = "", 0
        while True:
            page, *more = re.split(
                r"\n…more from offset (\d+).*", (await fetch_url(invocation(url=url, offset=offset))).text
            )
            site.put("changed", "text/plain", path="/long")
            read += page
            if not more:
                return read, await fetch_url(invocation(url=url, offset=10**6))
            offset = int(more[0])

    whole = "".join(f"<b>{n}</b> é\n" for n in range(3000))
    url = site.put(whole, "text/plain", path="/long")
    read, past_the_end = using(scenario)
    assert read == whole and past_the_end.is_error and len(site.asked) == 1


@pytest.mark.slow
def test_a_page_past_the_size_limit_says_that_it_is_cut(site):
    url = site.put("x" * (MAX_RESPONSE_BYTES + 1), "text/plain")
    last = using(lambda fetch_url: fetch_url(invocation(url=url, offset=999_999)))
    assert last.text == "x\n<cut: the rest is past the size limit>"


@pytest.mark.parametrize(
    ("page", "told"),
    [
        ((b"%PDF-1.7", "application/pdf; charset=binary"), "This is application/pdf."),
        ((b"\x89PNG\x00", None), "This is binary data."),
        (("<h1>Gone</h1>", "text/html", 410), "HTTP 410: # Gone"),
    ],
)
def test_what_cannot_be_read_is_an_error_that_says_why(site, page, told):
    result = fetch(site.put(*page))
    assert result.is_error and result.text.startswith(told)


@pytest.mark.parametrize("url", ["", "pages/1", "file:///absent", "http://", "http://[x", "http://127.0.0.1:99999/"])
def test_what_is_no_web_url_is_refused(url):
    assert fetch(url).text.startswith("Give a whole URL")


@pytest.mark.slow
def test_a_page_that_is_too_costly_to_parse_is_an_error(site):
    # Each link repeats the page's base, which makes gigabytes.
    result = fetch(site.put(f'<base href="/{"a" * 50_000}/">' + '<a href="b">c</a> ' * 100_000))
    assert result.is_error and "limits of time and memory" in result.text


@pytest.mark.slow
def test_a_page_that_is_nested_too_deeply_says_that_it_is_cut(site):
    assert fetch(site.put("<p>Top</p>" + "<div>" * 100_000 + "Deep")).text.split("\n\n") == [
        "Top",
        "<cut: part of the page is nested too deeply>",
    ]


def test_a_redirect_is_followed_and_told(site):
    target = site.put("<p>Here")
    assert fetch(site.put("", status=302, Location=target)).text.strip() == f"(redirected to {target})\n\nHere"


def test_a_redirect_does_not_lead_to_a_private_address(site):
    hop = site.put("", status=302, path="/hop", Location=site.put("<p>Private"))
    result = fetch(hop.replace("127.0.0.1", "localhost"), allow=["localhost"])
    assert "EVERLOOP_OUTBOUND_ALLOW" in result.text and site.asked == ["/hop"]


def test_a_service_with_no_key_lets_http_tools_reach_loopback_but_not_fetch_url(api, model, site):
    session = api.session({"type": "builtin", "name": "web"}, model.endpoint(reply="reached").tool())
    steps = [calls("act", "fetch_url", url=site.put("<p>Private")), calls("web_search", query="tea")]
    session.send(script(*steps, {"text": "Done."}))
    acted, fetched, searched = session.texts("tool")
    assert acted == "reached" and "EVERLOOP_OUTBOUND_ALLOW" in fetched and site.asked == []
    assert "There is no tool 'web_search'" in searched


def test_naming_a_searxng_does_not_open_its_host_to_fetch_url(site):
    assert fetch(site.put("<p>Private"), allow=(), searxng=site.url).is_error and site.asked == []


@pytest.mark.parametrize("base", ["/sx", "/sx/", "/sx/search"])
def test_a_search_gives_titles_urls_and_excerpts(site, base):
    hits = [
        {"url": "https://a.example/", "title": "A", "content": "About\n a", "publishedDate": "2030-01-31T09:00:00"},
        {"url": None, "title": "No link"},
        {"url": "https://b.example/", "title": "B", "publishedDate": None},
    ]
    site.put(json.dumps({"results": hits}), "application/json", path="/sx/search")
    result = search(site.url + base, query="thé & format=csv #1+%41", page=2, time_range="day")
    assert result.text == "A (2030-01-31)\nhttps://a.example/\nAbout a\n\nB\nhttps://b.example/"
    sent = dict(URL(site.asked[0], encoded=True).query)
    assert sent == {"q": "thé & format=csv #1+%41", "format": "json", "pageno": "2", "time_range": "day"}


@pytest.mark.parametrize(
    ("status", "body", "told"),
    [
        (403, "Forbidden", "add json to search.formats"),
        (429, "", "answered 429"),
        (200, "<html>", "searxng_url may be wrong"),
        (200, '{"results": [], "unresponsive_engines": [["bing", "timeout"]]}', "engines failed: bing: timeout"),
    ],
)
def test_a_search_that_fails_says_why(site, status, body, told):
    site.put(body, status=status, path="/search")
    result = search(site.url, query="tea")
    assert result.is_error and told in result.text


def test_superscripts_and_their_like_keep_their_meaning(site):
    shown = {
        "10<sup>6</sup> and 10<sup>-12</sup>": "10^6 and 10^-12",
        "H<sub>2</sub>O, x<sup>n+1</sup>, 2<sup>2<sup>n</sup></sup>, 2<sup>3</sup>4": "H_2O, x^(n+1), 2^(2^n), 2^(3)4",
        "10<sup>6 </sup>cells, 10<sup>6</sup><!-- -->4, V<sub>th</sub>": "10^6 cells, 10^(6)4, V_(th)",
        "2<sup>(n+1)(n+2)</sup>": "2^((n+1)(n+2))",
        '10<span style="vertical-align: super">6</span> <span style="vertical-align:top">up</span>': "10^6 up",
        "<math><msqrt><mi>a</mi><mo>+</mo><mi>b</mi></msqrt></math>": "sqrt(a+b)",
        "<code>2<sup>31</sup></code>": "`2^31`",
        "1<sup>st</sup> Tea<sup>®</sup> fact<sup>[1]</sup>": "1st Tea® fact[1]",
        '<span class="katex-mathml"><math><msup><mn>10</mn><mn>6</mn></msup></math></span>'
        '<span class="katex-html">106</span>': "10^6",
        '<table><tr><th>m<sup>2</sup></th></tr><tr><td><img alt="Yes"></td></tr></table>': "| m^2 |\n| --- |\n| Yes |",
    }
    text = fetch(site.put("".join(f"<div>{html}</div>" for html in shown))).text
    assert text.strip().split("\n\n") == list(shown.values())


def test_a_page_that_react_streamed_is_read_as_a_browser_would_show_it(site):
    page = """<html><body><main><!--$?--><template id="B:0"></template>Loading…<!--$?--><template id="B:3"></template>
        <p>Wait <template id="P:4"></template></p><!--/$--><!--/$-->
        <p>Middle</p><!--$?--><template id="B:9"></template><p>Never came</p><!--/$--></main><p>End</p></body></html>
        <div hidden id="S:0"><article><h1>Title</h1><template id="P:1"></template>
        <table><thead><tr><th>Size</th></tr></thead><tbody><template id="P:a"></template></tbody></table>
        </article></div>
        <div hidden id="S:1"><!--$?--><template id="B:2"></template><p>Loading more…</p><!--/$--></div>
        <table hidden><tbody id="S:a"><tr><td>Large</td></tr></tbody></table>
        <div hidden id="S:2"><p>The article</p></div><script>$RC("B:2","S:2")</script><div hidden>Not shown</div>
        <div hidden id="S:3">Still loading</div><div hidden id="S:4">a moment</div>"""
    assert fetch(site.put(page)).text.strip().split("\n\n") == [
        *("# Title", "The article", "| Size |\n| --- |\n| Large |", "Middle", "Never came", "End")
    ]


def test_a_page_that_react_18_streamed_has_each_part_where_its_script_puts_it(site):
    page = """<body style="display: none"><!--$?--><template id="B:0"></template>Loading…<!--/$--><p>Middle</p>
        <!--$?--><template id="B:1"></template>Loading…<!--/$-->
        <div hidden id="S:1"><p>First</p></div><script>$RC("B:0","S:1")</script>
        <div hidden id="S:2"><p>Last</p></div><script>$RC("B:1","S:2")</script>"""
    assert fetch(site.put(page)).text.split() == ["First", "Middle", "Last"]


def test_content_that_is_hidden_only_until_it_is_asked_for_is_read(site):
    page = f"""<body><div hidden="until-found">Folded</div><div role="tabpanel" hidden>Second tab</div>
        <noscript>Enable JavaScript</noscript><noscript><p>{"Post " * 80}</p></noscript>"""
    assert fetch(site.put(page)).text.strip().split("\n\n") == ["Folded", "Second tab", ("Post " * 80).strip()]


@pytest.mark.parametrize("kind", ["application/json", "text/html"])
def test_fetched_json_has_letters_in_place_of_escapes(site, kind):
    assert fetch(site.put(json.dumps({"name": "Жук <b>"}), kind)).text == '{"name": "Жук <b>"}'


def test_a_file_is_judged_by_its_bytes_and_not_by_its_declared_type(site):
    assert fetch(site.put(b"%PDF-1.7 obj", "text/html")).text.startswith("This is application/pdf.")
    assert fetch(site.put("# Notes", "application/octet-stream")).text == "# Notes"


@pytest.mark.parametrize(
    ("found", "told"),
    [
        ({"answers": ["4"]}, "Answer: 4"),
        ({"answers": [{"answer": "4", "url": "https://a.example/", "engine": "x"}]}, "Answer: 4\nhttps://a.example/"),
        (
            {"answers": [{"translations": [{"text": "thé"}], "template": "answer/translations.html", "url": None}]},
            'Answer: {"translations":[{"text":"thé"}]}',
        ),
        (
            {
                "infoboxes": [
                    {"infobox": 7},
                    {
                        "infobox": "Tea",
                        "content": "A drink.",
                        "attributes": [{"label": "Origin", "value": "China"}, {"label": "Photo", "image": {}}],
                        "urls": [{"title": "Wikipedia", "url": "https://w.example/Tea"}],
                    },
                ]
            },
            "Tea\nA drink.\nOrigin: China\nWikipedia: https://w.example/Tea",
        ),
        ({"corrections": ["tea"], "suggestions": ["cake"]}, "No results. Other queries to try: tea"),
    ],
)
def test_all_that_a_search_found_reaches_the_model(site, found, told):
    site.put(json.dumps({"results": [], **found}), path="/search")
    assert search(site.url, query="tae").text == told
