"""What a load balancer or a kubelet asks. These need no sign-in, so they tell nothing else."""

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from store.upkeep.schema import needs_migration
from store.upkeep.writing import folder_fault, write_fault


@login_not_required
@never_cache
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return _plain("ok")


@login_not_required
@never_cache
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        pending = needs_migration()
    except Error:
        fault = folder_fault()
        return _plain(fault.what if fault else "the database does not answer", 503)
    if pending:
        return _plain("the database is not migrated: run `kubevitals migrate`", 503)
    fault = write_fault()
    return _plain(fault.what, 503) if fault else _plain("ok")


def _plain(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{text}\n", content_type="text/plain; charset=utf-8", status=status)
