"""What a visitor has typed or chosen in the speech box is never lost."""

import pytest
from playwright.sync_api import expect


def open_file(page, text):
    file = {"name": "a.txt", "mimeType": "text/plain", "buffer": text.encode()}
    page.get_by_label("Text file").set_input_files(file)
    expect(page.get_by_label("Text", exact=True)).to_have_value(text)


@pytest.mark.parametrize("how", ["reload", pytest.param("back", marks=pytest.mark.slow)])
def test_the_text_and_the_choices_outlast_the_page(open_page, address, how):
    page = open_page()
    card = page.get_by_role("region", name="Speech")
    box, words = card.get_by_label("Text", exact=True), card.get_by_label("Pronunciations")
    box.fill("My <b>draft</b>,\nin 東京.")
    card.get_by_role("button", name="Pronunciations").click()
    words.fill("SQL = sequel")
    card.get_by_label("Normalise").uncheck()
    card.get_by_role("slider", name="Tokens a second").fill("7")
    card.get_by_role("slider", name="Speed").fill("1.5")
    card.get_by_label("Ask", exact=True).check()
    card.get_by_label("System prompt").fill("Be brief.")
    box.fill("Half a quest")
    if how == "reload":
        page.reload()
    else:
        page.goto(f"http://{address}/health")
        page.go_back()
    expect(box).to_have_value("Half a quest")
    expect(card.get_by_label("Ask", exact=True)).to_be_checked()
    expect(card.get_by_label("System prompt")).to_have_value("Be brief.")
    expect(words).to_be_visible()
    expect(words).to_have_value("SQL = sequel")
    expect(card.get_by_label("Normalise")).not_to_be_checked()
    expect(card.locator(".wb-sliders output")).to_have_text(["7", "1.5"])
    card.get_by_label("As I type").check()
    page.keyboard.type("x")
    expect(box).to_have_value("My <b>draft</b>,\nin 東京.x")


@pytest.mark.slow
def test_opening_a_file_can_be_undone_and_redone_even_after_a_reload(open_page):
    page = open_page()
    card = page.get_by_role("region", name="Speech")
    box, undo = card.get_by_label("Text", exact=True), card.get_by_role("button", name="Undo")
    box.fill("My draft.")
    expect(undo).to_be_hidden()
    open_file(page, "The wrong file.")
    open_file(page, "Another.")
    box.fill("Another, edited.")
    page.reload()
    expect(box).to_have_value("Another, edited.")
    undo.click()
    expect(box).to_have_value("My draft.")
    card.get_by_role("button", name="Redo").click()
    expect(box).to_have_value("Another, edited.")
    card.get_by_label("Ask", exact=True).check()
    expect(undo).to_be_hidden()
