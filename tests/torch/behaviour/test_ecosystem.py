import pytest
import torch

from support import GiB, MiB, block, only_free, stat


def test_accelerate_finds_a_batch_size_that_fits():
    accelerate = pytest.importorskip("accelerate")
    tried = []

    @accelerate.find_executable_batch_size(starting_batch_size=256)
    def train(batch_size):
        tried.append(batch_size)
        _activations = [block(batch_size * MiB) for _ in range(8)]

    with only_free(GiB):
        train()
    assert tried[-1] <= 128 <= tried[-2]
    assert stat("num_ooms") == len(tried) - 1


def test_a_transformers_trainer_runs(tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=64, vocab_size=128)
    rows = [{"input_ids": torch.arange(32), "labels": torch.arange(32)}] * 32
    arguments = transformers.TrainingArguments(tmp_path, max_steps=3, skip_memory_metrics=False)
    arguments._n_gpu = 1  # the simulator has no NCCL
    model = transformers.GPT2LMHeadModel(config)
    result = transformers.Trainer(model, arguments, train_dataset=rows).train()
    assert result.global_step == 3
    assert result.metrics["train_mem_gpu_alloc_delta"] > 0
