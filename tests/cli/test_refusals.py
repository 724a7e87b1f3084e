import pytest
from support import command

import learnlab
from learnlab.errors import Refusal

CASES = {
    "optimizer=acc_sdg": "Did you mean acc_sgd",
    "optimzer=sgd": "Did you mean optimizer",
    "optimizer.lrr=1": r"Did you mean optimizer\.lr",
    "+optimizer.lrr=1": r"Did you mean optimizer\.lr",
    "++train.epoch=1": r"Did you mean train\.epochs",
    "+sed=1": "Did you mean seed",
    "+regularizer.l3.weight=1": r"regularizer\.l3 is not a setting",
    "regularizer.l2.weight=1": "until you choose regularizer=l2",
    "optimizer=adam optimizer.c=1": r"optimizer\.c is not a setting",
    "optimizer.lr=-0.1": "should be greater than 0",
    "optimizer.lr=abc": "should be a valid number",
    "optimizer.lr=nan": "finite",
    "optimizer.lr=true": "true-or-false",
    "optimizer.lr=auto": "needs the problem's smoothness",
    "optimizer.lr=0.1,0.2": "Add -m",
    "optimizer.lr": "Cannot read the setting",
    "~optimizer.lr": r"optimizer\.lr is missing",
    "train.batch_size=0": r"train\.batch_size=0 is not allowed",
    "train.epochs=1.5": "valid integer",
    "train.epochs=2000000000": "the limit is",
    "train.precision=float16": "'bfloat16'",
    "train=3": "train",
    "seed=-1": "seed=-1",
    "model.hidden=[8,0]": r"model\.hidden",
    "model=cnn model.channels=[2,2,2,2]": "too many to halve",
    "schedule=cosine": "sets its own learning rate schedule",
    "loss=logistic": "needs two classes",
    "dataset=quadratic model=mlp": "Leave model and loss unset",
    "optimizer=nesterov optimizer.mu=100": "exceeds L",
    "optimizer=optax optimizer.name=lionn": "Did you mean lion",
    "optimizer=optax optimizer.name=lion +optimizer.args.b3=1": r"optimizer\.args\.b3",
    "optimizer=optax optimizer.name=lion +optimizer.args.b1=x": "does not accept",
    "optimizer._target_=os.getcwd": "not a class that learnlab can use",
    "-m optimizer.lr=0.1,-1": "greater than 0",
    "-m optimizer=sgd,adm": "Did you mean adam",
    "-m optimizer=acc_sgd,sgd optimizer.c=1": r"optimizer\.c",
    "-m seed=range(1000000000)": "the limit",
    "-m seed=range(0)": "has no values",
    "-m seed=0,1 hydra.sweep.subdir=same": "a folder of its own",
    "--frobnicate": "unrecognized",
}


@pytest.mark.parametrize("line", CASES)
def test_is_refused_with_nothing_written(tmp_path, line):
    with pytest.raises(Refusal, match=CASES[line]):
        learnlab.train(line.split())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train optimizer=acc_sdg", "acc_sdg is not an option"),
        ("train optimizer.lrr=1", "optimizer.lrr is not a setting"),
        ("train train.batch_size=0", "train.batch_size=0"),
        ("train optimizer.lr=0.1,-1 -m", "optimizer.lr=-1"),
        ("train dataset=quadratic hydra.run.dir=/dev/null/run", "/dev/null"),
        ("trian", "Did you mean train"),
        ("resume", "run is missing"),
        ("predict run=nowhere input=a.csv output=b.csv", "does not exist"),
    ],
)
def test_the_command_exits_2_with_one_line(tmp_path, line, message):
    result = command(line)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    assert not any(tmp_path.iterdir())
