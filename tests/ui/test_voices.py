import re

import pytest
from playwright.sync_api import expect

from workbench.voicebank import store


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
    expect(rows.first).to_have_text("am_adam")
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
    expect(page.locator(".wb-catalog .wb-status")).to_have_text("Restored duo.")
    assert kokoro.voices()[0].source == "am_adam(5)+af_heart(9)"
    kokoro.bank.remove("duo")
    page = open_page()
    page.get_by_role("tab", name="Voices").click()
    expect(page.locator(".wb-catalog li").last).to_have_text("duoremovedRestoreDelete")
    page.get_by_label("Restore duo").click()
    expect(rows.first).to_have_text("duo")


def open_voices(open_page, **options):
    (page := open_page(**options)).get_by_role("tab", name="Voices").click()
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def picked(page, what="Voice"):
    return expect(page.get_by_label(what, exact=True))


def test_a_voice_is_used_renamed_removed_and_brought_back(open_page, piper, serve):
    for name in ("mine", "other"):
        piper.bank.bake(name, "en_US-ljspeech-medium", description=f"{name} at first")
    page = open_voices(open_page, url=f"http://{serve(piper)}/")
    status, rows = page.locator(".wb-catalog .wb-status"), page.locator(".wb-catalog li")
    expect(page.get_by_label("Edit en_US-ljspeech-medium")).to_have_count(0)
    press(page, "Use mine")
    picked(page).to_have_value("mine")

    press(page, "Edit mine")
    page.get_by_label("New name").fill("other")
    page.get_by_label("New description").fill("<b>calm</b>")
    press(page, "Apply")
    expect(status).to_have_text("There is already a voice named 'other'. Choose another name.")
    page.get_by_label("New name").fill("Narrator")
    expect(status).to_have_text("")
    press(page, "Apply")
    expect(rows.first).to_contain_text("Narrator<b>calm</b>")
    expect(rows.nth(1)).to_contain_text("other at first")
    picked(page).to_have_value("Narrator")

    press(page, "Remove Narrator")
    picked(page).to_have_value("en_US-ljspeech-medium")
    assert not store.find("Narrator")
    press(page, "Undo")
    expect(rows.first).to_contain_text("Narrator<b>calm</b>")
    picked(page).to_have_value("Narrator")

    press(page, "Remove other")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete other")
    expect(status).to_have_text("Deleted other.")
    assert not piper.bank.history()


@pytest.mark.slow
def test_the_filter_knows_men_from_women_and_finds_other_models_voices(open_page):
    page = open_voices(open_page)
    rows, search = page.locator(".wb-catalog li b"), page.get_by_label("Filter")
    search.fill("british man")
    men = ["bm_fable", "bm_george", "mid_atlantic", "bm_daniel", "bm_lewis"]
    expect(rows).to_have_text([*men, "en_GB-northern_english_male-medium"])  # one is Piper's
    for word, letter in [("male", "m"), ("Female", "f")]:
        search.fill(f"{word} italian kokoro")
        expect(rows).to_have_text([re.compile(f"^i{letter}_")])

    search.fill("norman")
    expect(page.locator(".wb-catalog li").first).to_have_text("In other models")
    press(page, "Use en_US-norman-medium of piper")
    picked(page, "Model").to_have_value("piper")
    picked(page).to_have_value("en_US-norman-medium")

    cloners = page.locator("[data-ref=cloners]")
    expect(cloners).to_contain_text("piper cannot clone")
    pockets = "dutch french german italian portuguese spanish 18m 7m 2m".split()
    names = ["pocket-tts", *(f"pocket-tts-{each}" for each in pockets)]
    names += ["qwen3-tts-base", "qwen3-tts-1.7b-base", "xtts-v2", "moss-tts"]
    expect(cloners.get_by_role("button")).to_have_text(names)
    press(page, "xtts-v2")
    expect(page.get_by_role("button", name="Upload a clip")).to_be_visible()
    expect(cloners).to_be_hidden()


@pytest.mark.slow
def test_add_keeps_what_is_typed_and_a_reload_keeps_the_form_and_the_choices(open_page):
    page = open_voices(open_page)
    recipe, model = page.get_by_label("Recipe"), page.get_by_label("Model", exact=True)
    for typed, expected in [
        ("seed:7", "seed:7+am_adam(1)"),
        ("af_sky(oops + ", "af_sky(oops+am_adam(5)"),
        ("af_heart(2) + af_sky +", "af_heart(2)+af_sky+am_adam(1.5)"),
    ]:
        recipe.fill(typed)
        press(page, "Add am_adam")
        expect(recipe).to_have_value(expected)
    page.get_by_label("Weight of af_sky").fill("7")
    press(page, "Drop af_heart")
    expect(recipe).to_have_value(blend := "af_sky(7)+am_adam(1.5)")
    page.get_by_label("Name", exact=True).fill("duo")
    page.get_by_label("Description").fill("Two of them")
    press(page, "Use bf_emma")

    model.select_option("piper")
    expect(recipe).to_have_value("")
    page.get_by_label("Voice", exact=True).select_option("en_GB-aru-medium")
    [speaker] = page.get_by_label("Speaker", exact=True).select_option(index=3)
    page.get_by_label("Hardware").select_option("L4")
    for _ in range(2):
        page.reload()
        picked(page, "Speaker").to_have_value(speaker)
    picked(page, "Model").to_have_value("piper")
    picked(page).to_have_value("en_GB-aru-medium")
    picked(page, "Hardware").to_have_value("L4")
    expect(page.locator(".wb-machine")).to_have_text("sim:L4")

    page.get_by_label("Hardware").select_option("")
    model.select_option("kokoro")
    page.get_by_role("tab", name="Voices").click()
    picked(page).to_have_value("bf_emma")
    expect(recipe).to_have_value(blend)
    expect(page.get_by_label("Weight of af_sky")).to_have_value("7")
    picked(page, "Name").to_have_value("duo")
    picked(page, "Description").to_have_value("Two of them")


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1366, 650), (320, 640)])
def test_an_error_is_clear_of_the_list_and_goes_with_its_cause(open_page, size):
    page = open_voices(open_page, width=size[0], height=size[1], is_owner=False)
    page.get_by_label("Hardware").select_option("L4")
    error, listed = page.locator(".wb-catalog .error"), page.locator(".wb-catalog ul")
    press(page, "Preview af_heart")
    expect(error).to_contain_text("simulation")
    assert error.evaluate("e => e.scrollHeight <= e.clientHeight")
    box = error.bounding_box()
    assert box["y"] + box["height"] <= listed.bounding_box()["y"]
    assert listed.evaluate("e => e.clientHeight >= 90 && e.scrollWidth <= e.clientWidth")
    page.get_by_label("Hardware").select_option("")
    expect(error).to_have_count(0)

    page.get_by_label("Recipe").fill("nobody")
    press(page, "Preview blend")
    expect(error := page.locator(".wb-blend .error")).to_contain_text("Unknown voice 'nobody'")
    expect(error).not_to_contain_text("`")
    page.get_by_label("Recipe").fill("af_heart")
    expect(error).to_have_count(0)
