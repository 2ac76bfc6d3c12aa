# Nova's fixtures take over the whole process, so the scenarios run only under
# `python -m tests.nova_suite`.
collect_ignore = ["scenarios"]
