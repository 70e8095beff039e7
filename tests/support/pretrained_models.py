"""Small random models of transformers, saved with a tokenizer as a user's folder would be."""

import json
from pathlib import Path

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

from benchmark.data.pretrained_model import find_pretrained
from benchmark.data.tokenizers.subwords import copy_pretrained_tokenizer, load_tokenizer
from benchmark.steps.fetching import OnHub, PretrainedSpec
from benchmark.steps.pretrained_weights import fetch_weights
from benchmark.steps.step import Job
from lightning_modules.config.huggingface import model_config
from lightning_modules.finetuning.methods import load_weights
from tests.support.harness import _WORDS

WORDS = _WORDS.split()
_LETTERS = [chr(code) for code in range(33, 127)]
_T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_heads": 4, "num_layers": 2, "decoder_start_token_id": 0}
_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
_BART = {
    f"{stack}_{key}": size
    for stack in ("encoder", "decoder")
    for key, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 48}.items()
}


def _unigram(mark="", **options):
    pieces = ["▁", *(f"▁{word}" for word in WORDS), *_LETTERS]
    sentinels = [f"{mark}<extra_id_{number}>" for number in reversed(range(100))]
    return hf.T5Tokenizer([(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *pieces, *sentinels]], **options)


def _byte_pairs(kind, first=(), last=()):
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator([" ".join(WORDS)] * 2, vocab_size=300, special_tokens=list(first), show_progress=False)
    model = json.loads(trained.to_str())["model"]
    vocab = model["vocab"] | {name: len(model["vocab"]) + place for place, name in enumerate(last)}
    return kind(vocab=vocab, merges=[tuple(pair) for pair in model["merges"]])


def _wordpieces():
    pieces = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *_LETTERS]
    pieces += [f"##{letter}" for letter in _LETTERS]
    return hf.BertTokenizer(vocab={piece: token for token, piece in enumerate(dict.fromkeys(pieces))})


def _like_roberta(kind):
    return _byte_pairs(kind, ["<s>", "<pad>", "</s>", "<unk>"], ["<mask>"])


# By name: the class, its config's keywords, and the tokenizer.
MODELS = {
    "mt5": (hf.MT5ForConditionalGeneration, _T5, lambda: _unigram("▁", extra_ids=0)),
    "byt5": (
        hf.T5ForConditionalGeneration,
        _T5
        | {"num_layers": 3, "num_decoder_layers": 1, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
        hf.ByT5Tokenizer,
    ),
    "longt5": (
        hf.LongT5ForConditionalGeneration,
        _T5 | {"local_radius": 3, "tie_word_embeddings": False, "feed_forward_proj": "gated-gelu"},
        _unigram,
    ),
    "bart": (
        hf.BartForConditionalGeneration,
        _BART | {"d_model": 32, "init_std": 0.3, "max_position_embeddings": 192},
        lambda: _like_roberta(hf.BartTokenizer),
    ),
    "gpt2": (
        hf.GPT2LMHeadModel,
        {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 192, "initializer_range": 0.3},
        lambda: _byte_pairs(hf.GPT2Tokenizer, last=["<|endoftext|>"]),
    ),
    "bert": (hf.BertForMaskedLM, _BERT | {"initializer_range": 0.3, "max_position_embeddings": 192}, _wordpieces),
    "roberta": (
        hf.RobertaForMaskedLM,
        _BERT | {"initializer_range": 0.3, "max_position_embeddings": 194},
        lambda: _like_roberta(hf.RobertaTokenizer),
    ),
}


def save_tiny(name, folder, chat_template=None, **changes):
    kind, sizes, make_tokenizer = MODELS[name]
    tokenizer = make_tokenizer()
    if chat_template:
        tokenizer.add_tokens(["<|turn|>", "<|done|>"], special_tokens=True)
        tokenizer.chat_template = chat_template
    rows = -(-len(tokenizer) // 64) * 64
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id} if name == "gpt2" else {}
    torch.manual_seed(0)
    model = kind(kind.config_class(vocab_size=rows, **sizes | ids | changes))
    if name.endswith("t5"):  # transformers unties only what it loads from a file
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def loading_job(pretrained_model, workspace, sentinels):
    spec = PretrainedSpec(
        files=OnHub(pretrained_model.location, pretrained_model.revision),
        location=pretrained_model.location,
        is_exported=pretrained_model.is_exported,
        is_huggingface=bool(pretrained_model.wrapped),
        sentinels=sentinels,
    )
    return Job(str(workspace), "weights", "", None, spec, {"tokenizer": "tokenizer"})


def load_ours(name, folder, heads=()):
    """Through the steps that `run` takes. Gives the model and the tokenizer."""
    pretrained_model = find_pretrained(str(name), Path(folder))
    job = loading_job(pretrained_model, folder, pretrained_model.sentinels)
    job.folder.mkdir(parents=True)
    framing = json.loads(pretrained_model.wrapped)["framing"] if pretrained_model.wrapped else None
    copy_pretrained_tokenizer(pretrained_model.location, pretrained_model.revision, job.input("tokenizer"), framing)
    fetch_weights(job)
    tokenizer = load_tokenizer(job.input("tokenizer"), pretrained_model.sentinels)
    config = model_config(
        dict(pretrained_model.sizes) | ({"wrapped": pretrained_model.wrapped} if pretrained_model.wrapped else {})
    )
    model = config.build(config.rows(tokenizer.vocabulary.size, tokenizer.source_size), None, heads)
    load_weights(model, torch.load(job.folder / "weights.pt", weights_only=True))
    return model.eval(), tokenizer
