"""Steps that tests take in the browser."""

from playwright.sync_api import expect

from support.consoles import PASSWORD


def log_in(page, console, name="admin"):
    page.goto(console.url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, name, file_name, content):
    page.get_by_role("link", name="Upload", exact=True).click()
    page.get_by_label("Import").select_option(name)
    buffer = content.encode() if isinstance(content, str) else content
    page.get_by_label("Drop a file").set_input_files(
        {"name": file_name, "mimeType": "text/csv", "buffer": buffer}
    )
