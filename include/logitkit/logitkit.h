/* All of liblogitkit. The other headers name the libraries that they need. */
#ifndef LOGITKIT_LOGITKIT_H
#define LOGITKIT_LOGITKIT_H

#include "base.h"
#include "beam.h"
#include "cuda.h"
#include "decoder.h"
#include "device.h"
#include "engine.h"
#include "gate_up.h"
#include "generate.h"
#include "guard.h"
#include "logits.h"
#include "sample.h"
#include "score.h"
#include "slot.h"
#include "topk.h"
#include "verify.h"
#include "webgpu.h"

#endif
