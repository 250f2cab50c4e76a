"""TensorFlow Text's ops, on seeded strings of many scripts."""

import random

import numpy as np
import tensorflow as tf
import tensorflow_text as text
from judging import Judged

PARTS = [
    *"the un believ able ing s cafe The CAFÉ naïve Straße İ ǅ ﬁ Ｗ ½ ™ 42 3.5".split(),
    *"東京 すし 한국 мир Ελλάς שלום ไทย 😀".split(),
    *" \t\n\u00a0\u3000\u200b\u00ad\u0301\ufeff\x01\x7f\ufffd.,!$'-#…",
    *[" "] * 12,
]
VOCABULARY = (
    "[UNK] the un ##believ ##able ##ing ##s cafe ##e c ##a ##f 東 京 . , ! $ 42 ##42 # ## s".split()
)


def sentences(count=150):
    choices = random.Random(0)
    return ["".join(choices.choices(PARTS, k=choices.randrange(12))) for _ in range(count)]


def table():
    initializer = tf.lookup.KeyValueTensorInitializer(VOCABULARY, np.arange(len(VOCABULARY)))
    return tf.lookup.StaticVocabularyTable(initializer, 1)


class Text(Judged):
    def assert_all_agree(self, functions, tracked=()):
        for name, function in functions.items():
            with self.subTest(name):
                self.assert_agrees(function, sentences(), tracked=tracked)

    def test_normalizers(self):
        def with_offsets(x, form):
            normal, offsets = text.normalize_utf8_with_offsets_map(x, form)
            ends = tf.cast(tf.strings.length(normal), tf.int64)
            return normal, text.find_source_offsets(
                offsets, tf.stack([ends * 0, ends // 2, ends], 1)
            )

        functions = {
            form: lambda x, f=form: text.normalize_utf8(x, f)
            for form in ("NFC", "NFD", "NFKC", "NFKD")
        }
        self.assert_all_agree(
            functions
            | {
                "case": text.case_fold_utf8,
                "offsets": lambda x: with_offsets(x, "NFKC"),
                "bert": text.FastBertNormalizer(True).normalize_with_offsets,
                "cased bert": text.FastBertNormalizer(False).normalize,
            }
        )

    def test_splitters(self):
        self.assert_all_agree(
            {
                "whitespace": text.WhitespaceTokenizer().tokenize_with_offsets,
                "script": text.UnicodeScriptTokenizer().tokenize_with_offsets,
                "script and spaces": text.UnicodeScriptTokenizer(True).tokenize_with_offsets,
                "regex": lambda x: text.regex_split_with_offsets(x, r"\s|\p{P}", r"\p{P}"),
                "ngrams": lambda x: text.ngrams(
                    tf.strings.split(x), 2, reduction_type=text.Reduction.STRING_JOIN
                ),
            }
        )

    def test_wordpiece(self):
        vocabulary = table()
        bert = text.BertTokenizer(vocabulary, lower_case=True)
        fast = text.FastBertTokenizer(
            VOCABULARY, lower_case_nfd_strip_accents=True, support_detokenization=True
        )
        words = text.FastWordpieceTokenizer(
            VOCABULARY, no_pretokenization=True, token_out_type=tf.string
        )
        self.assert_all_agree(
            {
                "bert": bert.tokenize_with_offsets,
                "fast": fast.tokenize_with_offsets,
                "back": lambda x: fast.detokenize(fast.tokenize(x)),
                "words": words.tokenize_with_offsets,
                "trimmed": lambda x: text.RoundRobinTrimmer(5).trim(
                    [fast.tokenize(x), fast.tokenize(x[::-1])]
                ),
                "waterfall": lambda x: text.WaterfallTrimmer(5).trim(
                    [fast.tokenize(x), fast.tokenize(x[::-1])]
                ),
            },
            [vocabulary],
        )
