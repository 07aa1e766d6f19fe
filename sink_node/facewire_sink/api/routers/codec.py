"""Routes that show, fit and reset the codec."""

from fastapi import APIRouter

from facewire_sink.api.dependencies import READ_ACCESS, Admin, ServicesDependency
from facewire_sink.services.codec_fitting import CodecInUse, FitRequest

router = APIRouter(tags=["codec"])


@router.get("/codec", dependencies=[READ_ACCESS])
def show_codec(sink: ServicesDependency) -> CodecInUse:
    return sink.fitter.describe_codec()


@router.post("/codec/fit")
def fit_codec(sink: ServicesDependency, actor: Admin, body: FitRequest) -> CodecInUse:
    """Fit a codec to the gallery and put it in use. It can take minutes; `GET /codec` shows the progress."""
    sink.fitter.fit_codec(body, actor)
    return sink.fitter.describe_codec()


@router.post("/codec/refresh")
def refresh_codec(sink: ServicesDependency, actor: Admin) -> CodecInUse:
    """Run now any refit or training that is waiting for changes to the gallery to end."""
    sink.fitter.refresh_codec(actor)
    return sink.fitter.describe_codec()


@router.post("/codec/reset")
def reset_codec(sink: ServicesDependency, actor: Admin) -> CodecInUse:
    """Go back to the codec that needs no fitting."""
    sink.fitter.reset_codec(actor)
    return sink.fitter.describe_codec()
