"""Decide how to compute a request, and see it through."""

from gpusvd.dispatch.planner import Plan, Route, plan_here
from gpusvd.dispatch.report import Abandoned, Report
from gpusvd.dispatch.request import How, Request, checked_count, make_request
from gpusvd.dispatch.runner import Outcome, run

__all__ = [
    "Abandoned",
    "How",
    "Outcome",
    "Plan",
    "Report",
    "Request",
    "Route",
    "checked_count",
    "make_request",
    "plan_here",
    "run",
]
