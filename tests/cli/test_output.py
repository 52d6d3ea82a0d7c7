from crawlmon.cli.output import print_table


def test_print_table_aligns_wide_characters_in_text_and_numeric_columns(capsys):
    print_table(("Name", "Pages"), [("東京", 12), ("a", "未知")])
    assert capsys.readouterr().out.splitlines() == ["Name  Pages", "東京     12", "a      未知"]
