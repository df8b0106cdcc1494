"""What a reader's hands and tabs do. These share one server, so each has readers and lesions of its own."""

import shutil

import pytest
from playwright.sync_api import expect

from cbm_components.data.table import read_table
from tests.helpers import edit_manifest, read_rows
from tests.review.serving import (
    answer_button,
    go_to,
    in_thread,
    press,
    press_at_once,
    saved,
    saved_answers,
    shown_case,
    sign_in,
    wait_for,
)

RENAMED = {"n0": "+A-1", "n59": "-5"}


@pytest.fixture(scope="module")
def api(nodule_model, pristine_cohort, tmp_path_factory):
    folder = shutil.copytree(pristine_cohort, tmp_path_factory.mktemp("sitting") / "cohort")
    edit_manifest(folder, lambda row: {"case_id": RENAMED.get(name := f"n{int(row['case_id'][-4:])}", name)})
    with in_thread(nodule_model, folder) as api:
        api.json("GET", "/review/worklist", params={"reader": "anyone"})
        wait_for(lambda: api.json("GET", "/review/state")["ranking"] == 1)
        yield api


def change_reader(page, name, *, blind):
    press(page, "n")
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Read blind").set_checked(blind)
    page.get_by_role("button", name="Start reading").click()


def test_a_reader_who_has_seen_the_model_is_not_blind_in_a_later_sitting(page, open_tab, api):
    case_id = sign_in(page, api, "Ada")
    change_reader(page, "Ada", blind=True)
    expect(page.locator("#read-note")).to_contain_text("Not blind")
    press(page, "p")
    assert saved(page, api, case_id)["blind"] is False

    # The lesion that was fetched ahead for her was never shown, and another was only looked at.
    press(page, "Enter")
    following = shown_case(page, other_than=case_id)
    press(page, "p")
    assert saved(page, api, following)["blind"] is True
    sign_in(other := open_tab(), api, "Ada")
    go_to(other, "n20")
    assert api.save("n20", {"round": 1}, "ADA", blind=True).ok
    assert api.history("n20")[-1]["blind"] is False


def test_no_answer_of_another_reader_or_of_the_model_reaches_a_blind_page(page, api):
    assert api.save("n21", {"round": 0.123456}, "Secretive").ok
    traffic = []
    page.on("response", lambda response: "/review/files/" in response.url or traffic.append(response))
    sign_in(page, api, "Bea", blind=True)
    go_to(page, "n21")
    press(page, "m", "p", "h")
    expect(page.locator("#compare th")).to_have_text(["", "Bea"])
    assert saved(page, api, "n21")["blind"] is True
    bodies = b"".join(response.body() for response in traffic[1:] if "/plane" not in response.url)
    assert b"n21" in bodies
    assert [word for word in (b"Secretive", b"0.123456", b"predicted", b"contributions") if word in bodies] == []

    page.get_by_role("button", name="Show the other readers").click()
    expect(page.locator("#compare")).to_contain_text("Secretive")
    expect(page.locator("#read-note")).to_contain_text("Not blind")
    press(page, "Escape", "p")
    assert saved(page, api, "n21")["blind"] is False


def test_the_change_of_reader_can_be_canceled_and_keeps_the_tick(page, api):
    case_id = sign_in(page, api, "Cem", blind=True)
    for leave in (page.get_by_role("button", name="Cancel").click, lambda: press(page, "Escape")):
        press(page, "n")
        expect(page.get_by_label("Read blind")).to_be_checked()
        leave()
        expect(page.locator("#sign-in")).to_be_hidden()
    press(page, "p")
    assert [saved(page, api, case_id)[key] for key in ("reader", "blind")] == ["Cem", True]


@pytest.mark.parametrize(("case_id", "keys"), [("n22", ["z"]), ("n23", ["ArrowRight", "z"])])
def test_undo_leaves_alone_what_another_tab_has_saved(page, open_tab, api, case_id, keys):
    other = open_tab()
    for tab in (page, other):
        sign_in(tab, api, "Dan")
        go_to(tab, case_id)
        press(tab, "p" if tab is page else "Shift+A")
        whole = saved_answers(tab, api, case_id)
    press(page, *keys)
    expect(page.locator("#notice")).to_contain_text("Nothing was undone")
    expect(page.locator(".answers [aria-pressed=true]")).to_have_count(7)
    assert api.history(case_id)[-1]["answers"] == whole


def test_backspace_takes_back_what_was_just_typed_and_else_the_selected_answer(page, api):
    case_id = sign_in(page, api, "Eve")
    press(page, "a", "a", "p", "Backspace")
    assert saved_answers(page, api, case_id) == {"obvious": 0, "calcification": 0}
    press(page, "a", "ArrowUp", "ArrowUp", "Backspace")
    assert saved_answers(page, api, case_id) == {"obvious": 0, "round": 0}


def test_keys_ahead_of_the_next_lesion_land_in_order_and_none_overwrites_the_last(page, api, concepts):
    left = sign_in(page, api, "Fay")
    press_at_once(page, "Enter", "p", "a", "a")
    case_id = shown_case(page, other_than=left)
    assert saved_answers(page, api, case_id) == dict(zip(concepts, [1, 0, 0], strict=False))
    press(page, "a", "a", "a", "p", "a", "u", "c")
    assert saved_answers(page, api, case_id) == dict(zip(concepts, [1, 0, 0, 0, 0, 0, 1], strict=True))
    assert [review for review in api.history(left) if review["reader"] == "Fay"] == []


def test_a_read_that_was_left_half_done_goes_on_after_a_reload_and_in_a_new_sitting(page, api):
    case_id = sign_in(page, api, "Gus")
    press(page, "p", "a", "p")
    saved(page, api, case_id)
    page.reload()
    assert shown_case(page) == case_id == sign_in(page, api, "Gus")
    expect(page.locator("#tally")).to_contain_text("0 of 60 read")
    press(page, "a")
    assert list(saved_answers(page, api, case_id).values()) == [1, 0, 1, 0]


def test_search_opens_the_whole_name_and_then_shows_the_whole_list(page, api):
    sign_in(page, api, "Hal")
    for name in ("n1", "n2", "n3", "n4", "n5"):  # whatever the order, some come after a longer name
        go_to(page, name)
        expect(page.locator("#search")).to_have_value("")
        assert page.locator("#rows li").count() > 15


def test_the_mouse_does_the_obvious(page, api):
    case_id = sign_in(page, api, "Ida")
    for _ in range(2):
        answer_button(page, "large", "Present").dblclick()
        assert saved_answers(page, api, case_id) == {"large": 1}

    scroller = page.locator("#scroller")
    scroller.evaluate("list => list.scrollTo(0, 400)")
    box = scroller.bounding_box()
    for height in (3, box["height"] - 3):  # rows that are partly out of view
        expect(page.locator("#rows li").first).to_have_css("top", "390px")
        page.mouse.click(box["x"] + 40, box["y"] + height)
        case_id = shown_case(page, other_than=case_id)
        assert scroller.evaluate("list => list.scrollTop") == 400

    page.click("#filter")
    press(page, "Escape", "u", "a")
    assert saved_answers(page, api, case_id).items() >= {"obvious": "unsure", "calcification": 0}.items()
    expect(page.locator("#filter")).to_have_value("all")


def test_spellings_of_one_name_are_one_reader(page, api):
    assert api.save("n24", {"large": 1}, "Anna Lee").ok
    for count, spelling in enumerate(["anna lee", "\uff21nna\u3000Lee", " ANNA\u00a0 Lee\u200b"], 2):
        assert sign_in(page, api, spelling) == "n24"
        expect(page.locator("#reader")).to_have_text("Anna Lee")
        press(page, "a")
        assert len(saved_answers(page, api, "n24")) == count
    assert {review["reader"] for review in api.history("n24")} == {"Anna Lee"}


def test_an_estimate_and_a_comment_are_saved_as_text_and_a_doubtful_number_is_not(page, api):
    case_id = sign_in(page, api, "Joy")
    page.keyboard.type("v0.8\n")
    expect(page.locator("#notice")).to_contain_text("Give a percentage")
    page.click("#next-label")
    expect(page.locator("#estimate")).to_be_focused()
    expect(page.locator("#estimate")).to_have_value("0.8")
    page.keyboard.type("12,5\n")
    press(page, "Shift+V")
    page.keyboard.type("<b>a pap</b>\n")
    review = saved(page, api, case_id)
    assert [review[key] for key in ("answers", "malignancy", "comment")] == [{}, 0.125, "<b>a pap</b>"]
    assert review["seconds"] > 0
    press(page, "z")
    expect(page.locator("#comment")).to_have_value("")
    expect(page.locator("#estimate")).to_have_value("12.5")


def test_an_estimate_that_is_begun_early_and_given_up_is_not_the_last_lesions(page, api):
    left = sign_in(page, api, "Jun")
    page.keyboard.type("v85\n")
    press_at_once(page, "Enter", "v")
    case_id = shown_case(page, other_than=left)
    press(page, "4", "Escape", "p")
    assert saved(page, api, case_id)["malignancy"] is None
    expect(page.locator("#estimate")).to_have_value("")


def test_case_ids_that_look_like_formulas_come_back_from_an_export(page, api):
    sign_in(page, api, "Kim")
    for case_id in RENAMED.values():
        go_to(page, case_id)
        press(page, "p")
    press(page, "e")
    expect(page.locator("#sheet code")).to_be_visible()
    folder = api.export()
    assert {"'+A-1", "-5"} <= {row["case_id"] for row in read_rows(folder / "manifest.csv")}
    for table, column in (("manifest.csv", "case_id"), ("reads.csv", "case")):
        assert {*RENAMED.values()} <= {row[column] for row in read_table(folder / table, column).rows.values()}
