"""What runs on a guest for a component. Its inputs are in the environment alone."""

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
    """It fails if an output is missing, and takes the line end off the others."""
    script = component.run.rstrip("\n")
    if not script.startswith("#!"):
        script = f"#!/bin/sh\nset -e\n{script}"
    # No script can hold its own digest.
    end = f"END_{hashlib.sha256(script.encode()).hexdigest()[:24]}"
    outputs = _OUTPUTS.format(names=" ".join(component.outputs))
    return _GUARD.format(end=end, script=script) + outputs * bool(component.outputs)
