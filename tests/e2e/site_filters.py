"""An out-of-tree filter. It is copied to where the sandbox's Nova can import it."""

from nova.scheduler import filters


class HostSuffixFilter(filters.BaseHostFilter):
    """The extra spec ``site:suffix`` names how a host's name must end."""

    def host_passes(self, host_state, spec):
        suffix = spec.flavor.extra_specs.get("site:suffix", "")
        if suffix == "crash":
            raise RuntimeError("the site's filter has crashed")
        return host_state.host.endswith(suffix)


def all_filters():
    return [*filters.all_filters(), HostSuffixFilter]
