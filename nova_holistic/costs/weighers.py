"""The operator's Nova weighers."""

from functools import partial
from statistics import fmean

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plugins import Cost
from nova_holistic.model.problem import Preference

#: Well above the solvers' tolerances, well below any weigher's effect.
MARGIN = 1e-4


class Weighers(Cost):
    """The j-th server on host h costs -score[h] + j * decay[h].

    That line only approximates Nova, which normalises the weights again for each
    server. Under stacking weighers the line falls, which a convex cost cannot express,
    so there it is held level. The places that Nova would choose one by one are then
    made slightly cheaper than any other. Where no rule interferes, the optimum is
    therefore exactly Nova's choice.
    """

    def cost(self, layout: Layout) -> Amount:
        preferences = list({r.kind.preference: 0 for r in layout.problem.requested})
        if len(preferences) == 1:
            return layout.rising(layout.by_host(), partial(_price, preferences[0]))

        # All kinds share one rising price per host. Otherwise each kind would take the
        # same best hosts.
        def mean_decay(host: Host, nth: int) -> float:
            return fmean(p.score(host) - p.score(host, nth) for p in preferences)

        return layout.rising(layout.by_host(), mean_decay) - layout.total(
            slot.kind.preference.score(slot.host) * slot.servers
            for slot in layout.slots
        )


def _price(preference: Preference, host: Host, nth: int) -> float:
    score = preference.score(host, nth)
    if nth < preference.one_by_one.get(host, 0):
        score = max(score, preference.runner_up + MARGIN)
    return -score
