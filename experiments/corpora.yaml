# Three of the paper's corpora are not public. OpenWebText stands in for the WebText-like one, a later dump for its
# Wikipedia, and PG-19 for the Toronto Books Corpus. Above smoke, this needs --data-dir or the hub.
title: Does the corpus, or its cleaning, matter?
arms:
  c4: {pretrain.corpus: c4}
  c4_unfiltered: {pretrain.corpus: c4_unfiltered}
  realnews: {pretrain.corpus: realnews}
  webtext: {pretrain.corpus: openwebtext}
  wikipedia: {pretrain.corpus: wikipedia_en}
  wikipedia_books: {pretrain.corpus: wikipedia_books}
scales:
  smoke:  # the packaged reviews stand in for all six
    arms:
      c4: {pretrain.corpus: {path: reviews, clean: true}}
      c4_unfiltered: {pretrain.corpus: reviews}
      realnews: {pretrain.corpus: {path: reviews, tokens: 16_000}}
      webtext: {pretrain.corpus: {path: reviews, tokens: 12_000}}
      wikipedia: {pretrain.corpus: {path: reviews, tokens: 8000}}
      wikipedia_books: {pretrain.corpus: {path: reviews, tokens: 10_000}}
  demo: &cleaned_here  # the same pages with and without C4's rules
    arms:
      c4: {pretrain.corpus: {path: web_unfiltered, clean: true}}
      c4_unfiltered: {pretrain.corpus: web_unfiltered}
  laptop: *cleaned_here
paper:
  table: 8
  rows:
    c4: C4 (745GB)
    c4_unfiltered: C4, unfiltered (6.1TB)
    realnews: RealNews-like (35GB)
    webtext: WebText-like (17GB)
    wikipedia: Wikipedia (16GB)
    wikipedia_books: Wikipedia + TBC (20GB)
