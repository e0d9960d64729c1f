"""Runs CandidateFinder in this process."""

import pyarrow as pa

from prrl.alignment.candidates import CandidateFinder
from prrl.alignment.document_splits import stream_documents
from prrl.alignment.documents import list_sources
from prrl.alignment.knowledge import read_names
from prrl.corpus.config import Columns


def find_candidate_rows(texts, entities, discovery=None):
    names = [] if entities is None else read_names(entities, Columns())
    finder = CandidateFinder(names, discovery and (lambda: discovery))
    splits = stream_documents(None, list_sources(texts)[0], Columns())
    return pa.concat_tables([rows for rows, _ in splits.map(finder.find_rows)] or [pa.table({})])
