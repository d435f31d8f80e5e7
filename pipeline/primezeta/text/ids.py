"""A corpus as token ids. Its text is encoded in order, on several threads."""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from primezeta._util.threads import available_cores
from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import END_OF_DOCUMENT, Batch, Block, Ids, Part, check_ids
from primezeta.inputs.corpus.reader import Corpus, Reading, corpus_parts
from primezeta.text.encoder import Encoder
from primezeta.text.splicing import Splicer, context_of

# Each holds a block's encoding, and more would only queue for the GIL.
_MOST_THREADS = 16


def read_corpus(
    corpus: Corpus,
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Iterator[Batch]:
    """The ids of a corpus in any of its forms, each checked against `vocabulary`."""
    parts = corpus_parts(corpus, Reading(vocabulary, encoder is not None, text_field))
    if encoder is None:
        # Text was refused as it was read.
        yield from (part for _, part in parts if isinstance(part, Batch))
        return
    splicer = None
    for name, part, context, job in _encoding_ahead(parts, encoder, threads):
        if isinstance(part, Batch):
            yield part
            continue
        done = [job.result()]
        if isinstance(part, Block):
            splicer = splicer or Splicer(partial(_encode_each, encoder, name), name)
            alone, ids = np.split(done[0].ids, done[0].ends[:1])
            done = list(map(Batch, splicer.add(context, part.text, alone, ids)))
            if part.last:
                done += [*map(Batch, splicer.finish()), END_OF_DOCUMENT]
                splicer = None
        for batch in done:
            check_ids(batch.ids, vocabulary, name)
            yield batch._replace(encoded=True)


def _encoding_ahead(
    parts: Iterable[tuple[object, Part]], encoder: Encoder, threads: int | None
) -> Iterator[tuple[object, Part, str, Any]]:
    """Each part with its context and, if it is text, the job that encodes it."""
    # One more than the cores: tokenizers let go of the GIL, but wait for it to convert their ids.
    workers = min(threads or available_cores(), _MOST_THREADS) + 1
    jobs: deque[tuple[object, Part, str, Any]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        context = ""
        for name, part in parts:
            texts = [context, context + part.text] if isinstance(part, Block) else part
            job = None if isinstance(texts, Batch) else pool.submit(_encode, encoder, name, texts)
            jobs.append((name, part, context, job))
            context = context_of(part.text) if isinstance(part, Block) and not part.last else ""
            while len(jobs) > (2 * workers if job else 0):
                yield jobs.popleft()
        yield from jobs


def _encode(encoder: Encoder, name: object, texts: Sequence[str]) -> Batch:
    try:
        encoded = iter(encoder.encode([text for text in texts if text]))
    except Exception as error:  # Tokenizers raise nothing narrower.
        raise InputError(f"the tokenizer cannot encode {name}: {error}") from None
    ids, ends = array("i"), []
    for text in texts:
        if text:
            ids.fromlist(next(encoded))
        ends.append(len(ids))
    return Batch(np.array(ids, np.int32), np.array(ends))


def _encode_each(encoder: Encoder, name: object, texts: Sequence[str]) -> list[Ids]:
    ids, ends, _ = _encode(encoder, name, texts)
    return np.split(ids, ends[:-1])
