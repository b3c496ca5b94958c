import pytest
from playwright.sync_api import expect


@pytest.fixture
def address(kokoro, serve):
    return serve(kokoro)


@pytest.mark.slow
def test_filter_preview_blend_save_and_restore(open_page, kokoro):
    page = open_page()
    page.get_by_label("Text", exact=True).fill("Hello there.")
    page.get_by_role("tab", name="Voices").click()
    rows = page.locator(".wb-catalog li b")
    page.get_by_label("Language").select_option("Italian")
    expect(rows).to_have_text(["im_nicola", "if_sara"])
    page.get_by_label("Language").select_option("")
    page.get_by_label("Filter").fill("ADAM")
    expect(rows).to_have_text(["am_adam"])
    page.get_by_label("Preview am_adam").click()
    page.wait_for_function("played.some(({peak}) => peak > 0.1)")
    page.get_by_label("Add am_adam").click()
    page.get_by_label("Filter").fill("")
    page.get_by_label("Add af_heart").click()
    page.get_by_label("Weight of af_heart").fill("9")
    expect(page.get_by_label("Recipe")).to_have_value("am_adam(5)+af_heart(9)")

    page.get_by_label("Name", exact=True).fill("../duo")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".wb-blend .error")).to_contain_text("cannot be a voice's name")
    page.get_by_label("Name", exact=True).fill("duo")
    page.get_by_label("Description").fill("<img src=x>")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Voice", exact=True)).to_have_value("duo")
    expect(page.locator(".wb-catalog li").first).to_contain_text("<img src=x>")
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1440, 900]

    page.get_by_label("Recipe").fill("af_heart")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".wb-blend .error")).to_contain_text("Not saved")
    assert kokoro.voices()[0].source == "am_adam(5)+af_heart(9)"
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".wb-blend .wb-status")).to_contain_text("Saved duo")
    assert kokoro.voices()[0].source == "af_heart"

    page.get_by_label("Restore duo").click()
    expect(page.locator(".wb-blend .wb-status")).to_have_text("Restored duo.")
    assert kokoro.voices()[0].source == "am_adam(5)+af_heart(9)"
    kokoro.bank.remove("duo")
    page = open_page()
    page.get_by_role("tab", name="Voices").click()
    expect(page.locator(".wb-catalog li").last).to_have_text("duoremovedRestore")
    page.get_by_label("Restore duo").click()
    expect(rows.first).to_have_text("duo")
