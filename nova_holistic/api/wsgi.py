"""For uWSGI and the like: ``nova_holistic.api.wsgi:application``."""

from oslo_log import log as logging

from nova_holistic.api.application import create
from nova_holistic.api.command import configure

_conf = configure([])
logging.setup(_conf, "nova-holistic-api")
application = create(_conf)
