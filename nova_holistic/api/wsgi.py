"""For uWSGI and the like: ``nova_holistic.api.wsgi:application``."""

from nova_holistic.api.application import create
from nova_holistic.api.command import configure, set_up_process

_conf = configure([])
set_up_process(_conf)
application = create(_conf)
