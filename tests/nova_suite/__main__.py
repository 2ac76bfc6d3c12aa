"""Run Nova's functional tests, and scenarios built on them, through our driver.

usage: python -m tests.nova_suite WHAT... [--stock] [PYTEST OPTION...]

WHAT is ci, full, scenarios, or a name under nova.tests.functional, such as
test_scheduler or libvirt.test_vgpu::VGPUTests.
"""

import itertools
import os
import sys
import tempfile

SETS = {
    "ci": ["scenarios", "test_server_group", "test_scheduler"],
    "full": [
        "test_servers",
        "test_aggregates",
        "test_availability_zones",
        "test_servers_resource_request",
        "test_cross_cell_migrate",
        "libvirt.test_numa_servers",
        "libvirt.test_numa_live_migration",
        "libvirt.test_pci_sriov_servers",
        "libvirt.test_pci_in_placement",
        "libvirt.test_vgpu",
        "regressions",
    ],
}

DEFAULTS = {
    # Before Nova 34 the fixtures need eventlet, and on it a test costs half as much.
    "OS_NOVA_DISABLE_EVENTLET_PATCHING": "false",
    # Nova's fixtures look for it in a source tree.
    "OS_WSGI__API_PASTE_CONFIG": f"{sys.prefix}/etc/nova/api-paste.ini",
    # Ends a test that hangs.
    "OS_TEST_TIMEOUT": "300",
    # Another package's plugin could import what eventlet has yet to patch.
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


def main(arguments):
    names = list(itertools.takewhile(lambda word: word[:1] != "-", arguments))
    if not names:
        print(__doc__, file=sys.stderr)
        return 2
    modules = [module_of(each) for name in names for each in SETS.get(name, [name])]
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)

    # First, because it chooses between threads and eventlet as it is imported.
    import nova.tests.functional  # noqa: F401
    import pytest

    # pytest leaves the module out of the name of a test outside its root.
    options = ["-p", "tests.nova_suite.plugin", "--rootdir", os.sep, "-c", os.devnull]
    options += ["-p", "no:cacheprovider", "-p", "no:unraisableexception"]
    options += ["--disable-warnings"]
    # Nova's fixtures attach each test's log to its failure.
    options += ["-p", "no:logging", "--assert=plain", "--show-capture=no"]
    with tempfile.TemporaryDirectory(prefix="nova-suite-") as state:
        # It holds the groups' locks, and would otherwise be site-packages.
        os.environ["OS_DEFAULT__STATE_PATH"] = state
        return pytest.main([*options, *arguments[len(names) :], "--pyargs", *modules])


def module_of(name):
    is_ours = name.startswith("scenarios")
    return f"{__package__ if is_ours else 'nova.tests.functional'}.{name}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
