# Phrasings that say that a concept of breast masses is present, and that it is not.
#
# Model-written from general knowledge of the BI-RADS mammography lexicon. Not reviewed by a clinician,
# and not tuned on any cohort. Edit a copy, and pass it as --prompts.
modality: MG
concepts:
  round:
    positive:
      - round mass
      - there is a mass that is round in shape
      - mass with a circular outline
    negative:
      - no round mass
      - there is a mass that is not round in shape
      - mass with an elongated or uneven outline
  oval:
    positive:
      - oval mass
      - there is a mass that is oval in shape
      - mass with an elliptical outline
    negative:
      - no oval mass
      - there is a mass that is not oval in shape
      - mass with a circular or uneven outline
  lobulated:
    positive:
      - lobulated mass
      - there is a mass that is lobulated in shape
      - mass with a gently undulating contour
    negative:
      - no lobulated mass
      - there is a mass that is not lobulated in shape
      - mass with an even contour
  irregular:
    positive:
      - irregular mass
      - there is a mass that is irregular in shape
      - irregularly shaped mass
    negative:
      - no irregular mass
      - there is a mass that is not irregular in shape
      - round or oval mass
  architectural_distortion:
    positive:
      - architectural distortion
      - architectural distortion is present
      - the tissue is distorted and drawn toward a point
    negative:
      - no architectural distortion
      - architectural distortion is not present
      - the architecture of the tissue is preserved
  lymph_node:
    positive:
      - intramammary lymph node
      - intramammary lymph node is present
      - reniform mass with a fatty hilum
    negative:
      - no intramammary lymph node
      - intramammary lymph node is not present
      - mass with no fatty hilum
  focal_asymmetric_density:
    positive:
      - focal asymmetry
      - focal asymmetry is present
      - focal asymmetric density without convex borders
    negative:
      - no focal asymmetry
      - focal asymmetry is not present
      - discrete mass with convex borders
  asymmetric_breast_tissue:
    positive:
      - asymmetric breast tissue
      - asymmetric breast tissue is present
      - global asymmetry of the fibroglandular tissue
    negative:
      - no asymmetric breast tissue
      - asymmetric breast tissue is not present
      - symmetric fibroglandular tissue
  circumscribed:
    positive:
      - circumscribed mass
      - there is a mass with circumscribed margins
      - mass with a sharp, well-defined edge
    negative:
      - no circumscribed mass
      - there is a mass without circumscribed margins
      - mass with a poorly defined edge
  obscured:
    positive:
      - obscured mass
      - there is a mass with obscured margins
      - mass whose edge is hidden by overlying tissue
    negative:
      - no obscured mass
      - there is a mass without obscured margins
      - mass whose whole edge is visible
  microlobulated:
    positive:
      - microlobulated mass
      - there is a mass with microlobulated margins
      - mass with many small undulations along its edge
    negative:
      - no microlobulated mass
      - there is a mass without microlobulated margins
      - mass with a smooth edge
  ill_defined:
    positive:
      - indistinct mass
      - there is a mass with indistinct margins
      - ill-defined mass
    negative:
      - no indistinct mass
      - there is a mass without indistinct margins
      - well-defined mass
  spiculated:
    positive:
      - spiculated mass
      - there is a mass with spiculated margins
      - mass with lines radiating from its edge
    negative:
      - no spiculated mass
      - there is a mass without spiculated margins
      - mass with a smooth edge
  breast_density:
    positive:
      - heterogeneously dense breast tissue
      - extremely dense breast tissue
      - the breast is dense
    negative:
      - almost entirely fatty breast tissue
      - scattered fibroglandular densities
      - the breast is not dense
