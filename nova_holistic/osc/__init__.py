"""``openstack holistic ...``. It imports no Nova."""
