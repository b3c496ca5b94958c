format: 1
machine: 2 cores of AMD EPYC
is_gpu: false
dtype: float32
memory_bytes: 25273532416
runtime_bytes: 375209984
workbench: 0.1.0
models:
  piper:
    voice: en_US-ljspeech-medium
    description:
      sample_rate: 22050
      frame_multiple: 8
      text:
        language: en
        max_chars: 300
        opening_chars:
        - 120
      chars_per_s: 16.638
      voices_are_networks: true
    footprint:
      weights:
        conditioning: 34665684
        generation: 59911112
        vocoder: 15747120
      unit_bytes:
        conditioning: 78280
        generation: 10636
        vocoder: 143948
      limits:
        conditioning:
          max_requests: 8
          max_units: 300
          max_units_each: 300
          context_units: 6
        generation:
          max_requests: 8
          max_units: 1024
          max_units_each: 512
          context_units: 16
        vocoder:
          max_requests: 8
          max_units: 128
          max_units_each: 128
          context_units: 4
      frame_s: 0.011609977324263039
      segment_chars: 300
      audio_bytes_per_s: 88200
      frame_bytes: 768
      voices_bytes: 1048576
    steps:
      conditioning:
        seconds:
          step: 0.04254
          unit: 0.001491
        spread:
        - 0.663
        - 0.709
        - 0.74
        - 0.769
        - 0.861
        - 0.902
        - 0.968
        - 0.974
        - 1.027
        - 1.044
        - 1.14
        - 1.166
        - 1.473
        - 1.564
        steps: 14
        largest_batch: 5
      generation:
        seconds:
          step: 0.02188
          request: 0.01174
          unit: 0.0001402
        spread:
        - 0.587
        - 0.681
        - 0.762
        - 0.844
        - 0.874
        - 0.911
        - 0.963
        - 0.977
        - 1.026
        - 1.055
        - 1.099
        - 1.099
        - 1.1
        - 1.198
        - 1.26
        - 1.565
        steps: 23
        largest_batch: 5
      vocoder:
        seconds:
          step: 0.01497
          unit: 0.0008239
        spread:
        - 0.452
        - 0.551
        - 0.66
        - 0.803
        - 0.86
        - 0.95
        - 0.973
        - 0.985
        - 1.021
        - 1.051
        - 1.079
        - 1.145
        - 1.231
        - 1.265
        - 1.282
        - 1.693
        steps: 55
        largest_batch: 4
    between_steps:
      seconds:
        step: 0.003612
      spread:
      - 0.112
      - 0.134
      - 0.156
      - 0.161
      - 0.188
      - 0.209
      - 0.225
      - 0.241
      - 0.408
      - 0.998
      - 1.341
      - 1.513
      - 1.786
      - 2.226
      - 2.483
      - 3.819
      steps: 83
      largest_batch: 5
    text_s: 0.0
    request_s: 0.017472
