# Phrasings that say that a concept of breast calcifications is present, and that it is not.
#
# Model-written from general knowledge of the BI-RADS mammography lexicon. Not reviewed by a clinician,
# and not tuned on any cohort. Edit a copy, and pass it as --prompts.
modality: MG
concepts:
  punctate:
    positive:
      - punctate calcifications
      - there are punctate calcifications
      - tiny round dots of calcium
    negative:
      - no punctate calcifications
      - the calcifications are not punctate
      - large or irregular deposits of calcium
  amorphous:
    positive:
      - amorphous calcifications
      - there are amorphous calcifications
      - small, hazy calcifications with no definite shape
    negative:
      - no amorphous calcifications
      - the calcifications are not amorphous
      - sharply defined calcifications
  pleomorphic:
    positive:
      - pleomorphic calcifications
      - there are pleomorphic calcifications
      - fine calcifications that vary in size and shape
    negative:
      - no pleomorphic calcifications
      - the calcifications are not pleomorphic
      - calcifications of uniform size and shape
  fine_linear_branching:
    positive:
      - fine linear branching calcifications
      - there are fine linear branching calcifications
      - thin, discontinuous casting calcifications
    negative:
      - no fine linear branching calcifications
      - the calcifications are not fine linear branching
      - rounded calcifications that do not branch
  round_and_regular:
    positive:
      - round and regular calcifications
      - there are round and regular calcifications
      - smooth, round calcifications
    negative:
      - no round and regular calcifications
      - the calcifications are not round and regular
      - irregular, angular calcifications
  lucent_center:
    positive:
      - lucent-centered calcifications
      - there are lucent-centered calcifications
      - smooth calcification with a radiolucent center
    negative:
      - no lucent-centered calcifications
      - the calcifications are not lucent-centered
      - solid calcification with a dense center
  eggshell:
    positive:
      - eggshell calcifications
      - there are eggshell calcifications
      - thin rim calcification
    negative:
      - no eggshell calcifications
      - the calcifications are not eggshell
      - solid calcification with no rim
  coarse:
    positive:
      - coarse calcifications
      - there are coarse calcifications
      - large popcorn-like calcification
    negative:
      - no coarse calcifications
      - the calcifications are not coarse
      - fine microcalcifications
  dystrophic:
    positive:
      - dystrophic calcifications
      - there are dystrophic calcifications
      - large, irregular calcification after surgery or trauma
    negative:
      - no dystrophic calcifications
      - the calcifications are not dystrophic
      - fine microcalcifications
  large_rodlike:
    positive:
      - large rod-like calcifications
      - there are large rod-like calcifications
      - smooth secretory calcifications along the ducts
    negative:
      - no large rod-like calcifications
      - the calcifications are not large rod-like
      - small, dot-like calcifications
  vascular:
    positive:
      - vascular calcifications
      - there are vascular calcifications
      - parallel tracks of calcium along an artery
    negative:
      - no vascular calcifications
      - the calcifications are not vascular
      - calcifications unrelated to any vessel
  skin:
    positive:
      - skin calcifications
      - there are dermal calcifications
      - calcifications that lie in the skin
    negative:
      - no skin calcifications
      - the calcifications are not dermal
      - calcifications that lie deep in the breast
  clustered:
    positive:
      - grouped calcifications
      - calcifications in a grouped distribution
      - a cluster of calcifications in a small area
    negative:
      - no grouped calcifications
      - the calcifications are not in a grouped distribution
      - calcifications that lie far apart
  linear:
    positive:
      - linear calcifications
      - calcifications in a linear distribution
      - calcifications arranged along a line
    negative:
      - no linear calcifications
      - the calcifications are not in a linear distribution
      - calcifications with no alignment
  segmental:
    positive:
      - segmental calcifications
      - calcifications in a segmental distribution
      - calcifications in a wedge that points to the nipple
    negative:
      - no segmental calcifications
      - the calcifications are not in a segmental distribution
      - calcifications that follow no duct
  regional:
    positive:
      - regional calcifications
      - calcifications in a regional distribution
      - calcifications over a large area of the breast
    negative:
      - no regional calcifications
      - the calcifications are not in a regional distribution
      - calcifications confined to a small area
  diffusely_scattered:
    positive:
      - diffuse calcifications
      - calcifications in a diffuse distribution
      - calcifications scattered throughout the breast
    negative:
      - no diffuse calcifications
      - the calcifications are not in a diffuse distribution
      - calcifications confined to one area
  breast_density:
    positive:
      - heterogeneously dense breast tissue
      - extremely dense breast tissue
      - the breast is dense
    negative:
      - almost entirely fatty breast tissue
      - scattered fibroglandular densities
      - the breast is not dense
