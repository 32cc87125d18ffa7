from tests import op_table


def test_the_page_is_what_the_registry_gives():
    assert op_table.PAGE.read_text("utf-8") == op_table.page(), "run: make pages"
