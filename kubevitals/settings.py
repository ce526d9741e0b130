"""Django's settings. Users set environment variables and `kubevitals.yaml`, never this file."""

import os
from importlib.util import find_spec
from pathlib import Path

import django_stubs_ext

from kubevitals.conf import environment, rest
from kubevitals.conf.base_url import base_url
from kubevitals.conf.mail import mail_settings
from kubevitals.conf.oidc import oidc_settings
from kubevitals.conf.redis import redis_url
from kubevitals.conf.security import PASSWORD_SETTINGS, browser_settings

# Lets generic Django classes take their type parameters at run time.
django_stubs_ext.monkeypatch()

PACKAGE = Path(__file__).parent
# A wheel carries templates and static files inside the package; a checkout has them beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent

DATA_DIR = environment.data_folder()
# `kubevitals run` sets this for its children.
DEMO = os.environ.get("KUBEVITALS_DEMO") == "1"
SECRET_KEY = environment.secret_key(DATA_DIR)

PUBLIC_ADDRESS = base_url()
BASE_URL = str(PUBLIC_ADDRESS)
PROXY_COUNT = environment.whole_number("KUBEVITALS_PROXY_COUNT")
OIDC = oidc_settings()
DATA_UPLOAD_MAX_MEMORY_SIZE = 256 * 1024
globals().update(browser_settings(PUBLIC_ADDRESS) | PASSWORD_SETTINGS)

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "store",
    "alerts",
    "api",
    "dashboard",
]
MIDDLEWARE = [
    "kubevitals.middleware.proxy.restore_public_request",
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "kubevitals.middleware.limits.forbid_storing",
    "kubevitals.middleware.limits.limit_size",
    "django.middleware.gzip.GZipMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "kubevitals.middleware.limits.limit_page_rate",
    "kubevitals.middleware.forms.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "kubevitals.middleware.forms.do_forms_once",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "kubevitals.urls"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "fleet"
# What the sign-in page tells people to run. A web server that only this machine can reach gives it in full.
LINK_COMMAND = "kubevitals user link"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "dashboard.accounts.roles.account",
            ]
        },
    }
]

DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

_plotly = find_spec("plotly")
STATIC_URL = f"{PUBLIC_ADDRESS.prefix}/static/"
WHITENOISE_STATIC_PREFIX = "/static/"
STATICFILES_DIRS: list[Path | tuple[str, Path]] = [ASSETS / "static"]
if _plotly and _plotly.origin:
    STATICFILES_DIRS.append(("plotly", Path(_plotly.origin).parent / "package_data"))
# Served straight from the packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

REDIS_URL = redis_url()

ALERT_TO = environment.addresses("KUBEVITALS_ALERT_TO")
globals().update(mail_settings())

REST_FRAMEWORK = rest.REST_FRAMEWORK
SPECTACULAR_SETTINGS = rest.SPECTACULAR_SETTINGS

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": "kubevitals.conf.log_format.MaskingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "workers": {"level": "INFO"},
        "alerts": {"level": "INFO"},
        # Its warnings are the 4xx answers, with which any stranger could fill the log.
        "django.request": {"level": "ERROR"},
    },
}
