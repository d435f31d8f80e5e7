"""torch's private names still mean what primezeta/nn/_torch_internals.py takes them to mean."""

import ast
import re
from pathlib import Path

import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.func import grad, vmap
from torch.fx.experimental.proxy_tensor import make_fx

import primezeta
from primezeta.nn import _torch_internals as internals


def answer_under(transform, question):
    """What `question` says of the argument of a function that is run through `transform`."""
    answers = []

    def function(x):
        answers.append(question(x))
        return x.sum()

    transform(function)(torch.ones(2, 3))
    (answer,) = answers
    return answer


def plainly(function):
    return function


def test_transforms_of_torch_func_are_noticed():
    answers = [
        answer_under(transform, lambda _: internals.in_func_transform())
        for transform in (plainly, vmap, grad)
    ]
    assert answers == [False, True, True]


def test_forward_mode_is_noticed():
    with forward_ad.dual_level():
        assert internals.is_transformed()
    assert not internals.is_transformed()


def test_fx_and_fake_modes_are_noticed():
    assert answer_under(make_fx, lambda _: internals.is_traced())
    with FakeTensorMode():
        assert internals.is_traced()
    assert not internals.is_traced()


def test_batched_tensors_are_told_from_other_wrappers():
    transforms = (plainly, grad, vmap, lambda function: vmap(grad(function)))
    answers = [answer_under(transform, internals.is_batched) for transform in transforms]
    assert answers == [False, False, True, True]


def test_batched_gradients_are_noticed():
    x, answers = torch.ones(2, requires_grad=True), []
    y = x * 2
    y.register_hook(lambda seed: answers.append(internals.is_batched(seed)))
    torch.autograd.grad(y, x, torch.eye(2), is_grads_batched=True)
    assert answers == [True]


def test_a_constant_result_is_marked_as_torch_marks_it():
    theirs = torch.compiler.assume_constant_result(lambda: 1)
    assert vars(internals.assume_constant_result(lambda: 1)) == vars(theirs)


def private_names_of_torch(file):
    tree = ast.parse(file.read_text(encoding="utf-8"))
    from_torch, paths = {"torch"}, []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and str(node.module).partition(".")[0] == "torch":
            from_torch |= {alias.asname or alias.name for alias in node.names}
            paths += [f"torch.{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            paths += [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            paths.append(ast.unparse(node))
    private = filter(re.compile(r"[\w.]+\._[^_]").match, paths)
    return [path for path in private if path.partition(".")[0] in from_torch]


def test_no_other_file_uses_private_names_of_torch():
    files = Path(primezeta.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private_names_of_torch(file)] == ["_torch_internals.py"]
