import pytest
from playwright.sync_api import expect

DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
  document.querySelector("[data-ref=text]").dispatchEvent(event);
}"""


@pytest.mark.slow
def test_a_file_is_dropped_or_chosen_and_a_bad_one_leaves_the_text(open_page):
    page = open_page()
    box, error = page.get_by_label("Text", exact=True), page.locator(".wb-status.error")
    page.evaluate(DROP, ["a.txt", list("Café\r\nnoir".encode("utf-16"))])
    expect(box).to_have_value("Café\nnoir")
    file = {"name": "b.txt", "mimeType": "text/plain", "buffer": "“Hi”".encode("cp1252")}
    page.get_by_label("Text file").set_input_files(file)
    expect(box).to_have_value("“Hi”")
    page.evaluate(DROP, ["<b>c.png", list(b"\x89PNG\0\0\0\rIHDR")])
    expect(error).to_contain_text("'<b>c.png' is a binary file")
    page.evaluate(DROP, ["d.txt", []])
    expect(error).to_contain_text("d.txt is empty")
    page.get_by_label("Text file").set_input_files(file | {"buffer": b"a" * 20_000_000})
    expect(error).to_contain_text("at most 100,000")
    expect(box).to_have_value("“Hi”")


@pytest.mark.slow
def test_pronunciations_warnings_and_subtitles(open_page):
    page = open_page()
    page.get_by_label("Text", exact=True).fill("Pay $5 in 東京 to 李.")
    page.get_by_role("button", name="Pronunciations").click()
    page.get_by_role("textbox", name="Pronunciations").fill("nonsense")
    page.get_by_role("button", name="Speak").click()
    expect(page.locator(".wb-status.error")).to_contain_text("Line 1 of the pronunciations")
    page.get_by_role("textbox", name="Pronunciations").fill("東京 = Tokyo")
    page.get_by_role("button", name="Speak").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="SRT").click()
    assert "Pay $5 in 東京 to" in download.value.path().read_text()
    expect(page.locator(".wb-speak .wb-status")).to_contain_text("Skipped some Han")
