defaults:
  preprocess: {resize: 112, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
models:
  vit:
    factory: transformers:AutoModelForImageClassification.from_pretrained
    args: {pretrained_model_name_or_path: google/vit-base-patch16-224}
    preprocess: {resize: 224, mean: 0.5, std: 0.5}
  dinov2:
    factory: transformers:AutoModel.from_pretrained
    args: {pretrained_model_name_or_path: facebook/dinov2-small}
    outputs: none
  detr:
    factory: transformers:AutoModelForObjectDetection.from_pretrained
    args: {pretrained_model_name_or_path: facebook/detr-resnet-50}
    outputs: none
  resnet18:
    factory: timm:create_model
    args: {model_name: resnet18.a1_in1k, pretrained: true}
