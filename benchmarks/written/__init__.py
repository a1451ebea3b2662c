"""Held-out modern ham, written by a model that saw neither the starter's training mail nor its verdicts.

Never train on it. Every fourth message tuned the starter; tune on no others.
Every correspondent is invented, and the DKIM signatures are random bytes.

In notices-*.toml and office-*.toml, a table's name is the kind of mail. An entry has `via` (a table of
mailers.toml), `from`, `subject` and `body`, and may have `lang`, `layout` (a table of layouts.toml),
`attach`, `signature`, `quote` and `reply_to`. Each line of a body is one block: `# Heading`, `[Button]`,
`label | value`, or a paragraph. `{link}` is a URL, and `{num:6}` is six random digits.
"""
