from sim_engine import read_workload


def test_convert(schedlab, tmp_path):
    log, out = tmp_path / "log.csv", tmp_path / "out.swf"
    log.write_text("0,2,4,ada\n5,0,1,bo\n")
    command = ["trace", "convert", log, out, "--columns=submit,took,size,user", "--map", "runtime=took:min"]
    done = schedlab(*command, "--anonymize")
    assert done.out.splitlines() == [
        f"2 jobs read: 1 written to {out} (anonymised), 1 set aside as no_runtime",
        "Note: SWF cannot hold user_name, the count of rows set aside; Parquet can.",
    ]
    assert "does not state the machine's size" in done.err
    assert read_workload(out).runtime.tolist() == [120]
    assert "exists" in schedlab(*command, status=2).err
    schedlab(*command, "--force", "--machine-size=9")
    assert read_workload(out).machine_size == 9
    for words, problem in [
        (["--force"], "is an input of this command"),
        (["--map=size"], "KEY=COLUMN"),
        (["--map=a=b", "--map=a=c"], "twice"),
    ]:
        assert problem in schedlab("trace", "convert", log, log, *words, status=2).err


def test_a_generated_workload_stays_synthetic(schedlab, tmp_path):
    assert "(synthetic)" in schedlab("trace", "convert", "generated", tmp_path / "out.parquet").out
    assert read_workload(tmp_path / "out.parquet").synthetic
