# Each of these tests installs all of OpenStack, so they run only when named on the
# command line, as `tox -e packaging` does.
collect_ignore = ["test_install.py"]
