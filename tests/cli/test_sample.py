from keras_dnn import read_table


def test_the_table_is_written_once_and_never_over_another(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [cli("sample").status for _ in range(2)] == [0, 0]
    path = tmp_path / "data" / "diabetes.csv"
    assert read_table(path, target="Outcome").rows == 4855
    path.write_text("mine")
    run = cli("sample")
    assert (run.status, path.read_text()) == (2, "mine") and "holds something else" in run.stderr
