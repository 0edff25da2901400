"""What a person does in the console, and the places that they look at."""

from playwright.sync_api import expect

GUARDED = {"type": "python", "name": "guarded"}
REFUSED = {"status": 401, "body": {"error": {"message": "No such key."}}}


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def message_box(page):
    return page.get_by_role("textbox", name="Message")


def say(page, text):
    expect(box := message_box(page)).to_have_value("")
    box.fill(text)
    box.press("Enter")


def replies(page):
    return page.locator(".reply .markdown")


def call_statuses(page):
    return page.locator(".tool .status")


def panel(page, name):
    page.get_by_role("radio", name=name).check()
    return page.get_by_role("complementary", name="Inspector")


def centre_of(control):
    """Return where a control is, once it takes clicks."""
    expect(control).to_be_enabled()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def reload_data(page):
    """Have the page load its data now, as its next poll would."""
    page.evaluate("dispatchEvent(new Event('everloop:changed'))")


def refunds(*orders):
    """Build a script step that calls `act` once for each order."""
    return {"tools": [{"name": "act", "args": {"order": order}} for order in orders]}
