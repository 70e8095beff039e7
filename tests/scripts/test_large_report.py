from scripts import large_report


def test_the_made_up_workspace_is_one_that_report_reads(tmp_path, monkeypatch, capfd):
    for name, count in {"ARMS": 3, "SEEDS": 2, "TASKS": 2}.items():
        monkeypatch.setattr(large_report, name, count)
    large_report.fill(tmp_path)
    large_report.report(str(tmp_path))
    printed = capfd.readouterr()
    assert "4 of 4 comparisons are paired over examples" in printed.out
    assert "Warning" not in printed.err
