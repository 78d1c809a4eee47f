import io
import shlex

import pandas as pd
import pytest

from gemmscope.runs import saved, store


def test_list_needs_no_gpu_and_keeps_remarks_off_standard_output(cli, tmp_path):
    (tmp_path / "t.csv").write_text("Layer;M;N;K\n=1+1;8;16;32\nb;8;16;32\nc;x;1;1\n")
    status, out, err = cli("shapes", tmp_path / "t.csv", "--list", "--dtype", "torch.bfloat16", "--column-major")
    assert status == 0
    assert out.splitlines() == [
        "m,n,k,dtype,layout,batch,count,name,lda,ldb,ldc,mode,compute,"
        "beta,out,epilogue,offset,offsetb,offsetc,fastaccum,scaling,reduction,sms,workspace,broadcast,batched,groups,skew",
        '16,8,32,bf16,NT,1,2,"\'=1+1, b",,,,default,auto,,,,,,,,,,,,,,,',
    ]
    assert "1 distinct shape in 2 calls" in err and "Skipped line 4: m is 'x'" in err


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("M,N,K,Input dtype,# of Calls\n1,2,3,bf16,7", "1,2,3,bf16,NT,1,7,"),
        ("Instances,M,N,K,count\n9,1,2,3,7", "1,2,3,f16,NT,1,7,"),
    ],
)
def test_a_profilers_headings_count_where_no_plainer_one_does(cli, tmp_path, table, row):
    (tmp_path / "t.csv").write_text(table)
    assert cli("shapes", tmp_path / "t.csv", "--list")[1].splitlines()[1].startswith(row)


def test_output_is_utf_8_in_any_locale(cli, monkeypatch, tmp_path):
    (tmp_path / "t.csv").write_text("name,m,n,k\nZoë,1,2,3", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert cli("shapes", tmp_path / "t.csv", "--list")[0] == 0
    assert "Zoë".encode() in stdout.buffer.getvalue()


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"m n k\n1 2 3")))
    assert "\n1,2,3,f16,NT,1,1," in cli("shapes", "-", "--list")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either a file"),
        ("a.csv --preset gpt2", "either a file"),
        ("missing.csv", "no file missing.csv"),
        ("gpt2", "--preset gpt2"),
        ("--preset gpt9", "the presets are gpt2"),
        ("--preset gpt2 --tokens 0", "tokens"),
        ("--preset gpt2 --dtype int4", "int4"),
        ("--preset gpt2 --list -o run.json", "measures nothing"),
        ("a.csv -o a.csv", "would replace"),
    ],
)
def test_bad_input_exits_2(cli, arguments, cause):
    status, out, err = cli("shapes", *arguments.split())
    assert (status, out) == (2, "") and cause in err


def test_a_run_is_printed_saved_and_repeated_by_its_command(cli, fake_gpu, tmp_path):
    status, out, _ = cli("shapes", "--preset", "GPT2", "--tokens", 512, "--cold", "-o", tmp_path / "run.json")
    assert status == 0 and "Padding N to 50304" in out and "<NA>" not in out
    run = store.load(tmp_path / "run.json")
    assert saved.has(saved.id_of(run))
    _, out, _ = cli(*shlex.split(run.command)[1:], "--csv", "-o", tmp_path / "again.json")
    assert store.load(tmp_path / "again.json").spec == run.spec
    assert pd.read_csv(io.StringIO(out)).loc[0, ["name", "gain", "cause"]].tolist() == ["lm_head", 6.99, "alignment"]
