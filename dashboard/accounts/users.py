"""The admins' pages: users, their roles, and the audit log."""

from django.contrib import messages
from django.contrib.auth import logout
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from dashboard.accounts.forms import NewUserForm, UserForm
from dashboard.accounts.roles import admins_only, viewer_of
from dashboard.errors import wrong_parameter
from dashboard.paging import page_of
from health.errors import InputError
from store.accounts.unknown_names import KnownNames
from store.accounts.users import change_user, create_user, sign_in_link, users_managed_by
from store.accounts.viewer import is_from_provider, viewer_of_user
from store.models import AuditRecord
from store.queries.parameters import ParameterError


@admins_only
@require_http_methods(["GET", "HEAD", "POST"])
def users(request: HttpRequest) -> HttpResponse:
    admin, form = viewer_of(request), NewUserForm(request)
    if form.is_valid():
        with form.showing_errors():
            wanted = form.granted_to(form.cleaned_data["name"])
            user = create_user(wanted, admin)
            form.warn_of_unknown_names(wanted)
            return _show_link(request, user)
    known, rights = KnownNames(admin), {user: viewer_of_user(user) for user in users_managed_by(admin)}
    rows = [(user, its, known.unknown_in(its), is_from_provider(user)) for user, its in rights.items()]
    return render(request, "accounts/users.html", {"form": form, "rows": rows})


@admins_only
@require_http_methods(["GET", "HEAD", "POST"])
def edit_user(request: HttpRequest, user_id: int) -> HttpResponse:
    user = _managed_user(request, user_id)
    current, is_local = viewer_of_user(user), not is_from_provider(user)
    form = UserForm(request, current, is_active=user.is_active)
    if not is_local:
        del form.fields["role"], form.fields["clusters"], form.fields["teams"], form.fields["namespaces"]
    if form.is_valid():
        with form.showing_errors():
            wanted = form.granted_to(user.username) if is_local else current
            change_user(user, wanted, viewer_of(request), is_active=form.cleaned_data["is_active"])
            if user == request.user and not user.is_active:
                logout(request)
            messages.success(request, f"Saved {user.username}.")
            form.warn_of_unknown_names(wanted)
            return redirect("fleet" if user == request.user else "users")
    return render(request, "accounts/user.html", {"form": form, "shown": user, "rights": current, "is_local": is_local})


@admins_only
@require_POST
def make_link(request: HttpRequest, user_id: int) -> HttpResponse:
    try:
        return _show_link(request, _managed_user(request, user_id))
    except InputError as error:
        messages.error(request, f"No link was made: {error}.")
        return redirect("user", user_id)


@require_safe
def audit_log(request: HttpRequest) -> HttpResponse:
    # Its records name any cluster, in free text.
    if not viewer_of(request).is_full_admin:
        raise PermissionDenied
    try:
        page = page_of(AuditRecord.objects.order_by("-at", "-pk"), request.GET)
    except ParameterError as error:
        return wrong_parameter(request, error)
    return render(request, "accounts/audit.html", {"page": page})


def _managed_user(request: HttpRequest, user_id: int) -> User:
    user = next((user for user in users_managed_by(viewer_of(request)) if user.pk == user_id), None)
    if user is None:
        raise Http404
    return user


def _show_link(request: HttpRequest, user: User) -> HttpResponse:
    return render(request, "accounts/link.html", {"shown": user, "link": sign_in_link(user, viewer_of(request))})
