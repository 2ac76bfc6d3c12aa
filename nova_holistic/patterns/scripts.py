"""The script that runs a component on a guest.

Inputs come only from the environment.
"""

import hashlib

from nova_holistic.patterns.pattern import Component

_GUARD = """\
#!/bin/sh
set -e
cat >"$0.run" <<'{end}'
{script}
{end}
chmod 700 "$0.run"
"$0.run"
"""
# Heat would pass on a missing output as the text "None".
_OUTPUTS = """\
for name in {names}; do
    file="$heat_outputs_path.$name"
    if [ ! -f "$file" ]; then
        echo "The script wrote no output named $name." >&2
        exit 1
    fi
    value=$(cat "$file")
    printf %s "$value" >"$file"
done
"""


def guarded(component: Component) -> str:
    """Wrap a script, so that a missing output fails and others lose their newline."""
    script = component.run.rstrip("\n")
    if not script.startswith("#!"):
        script = f"#!/bin/sh\nset -e\n{script}"
    # A script cannot contain its own digest, so this end marker is safe.
    end = f"END_{hashlib.sha256(script.encode()).hexdigest()[:24]}"
    outputs = _OUTPUTS.format(names=" ".join(component.outputs))
    return _GUARD.format(end=end, script=script) + (
        outputs if component.outputs else ""
    )
